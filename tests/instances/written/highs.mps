NAME        
OBJSENSE
  MAX
ROWS
 N  Obj     
 L  r0      
 L  r1      
 G  r2      
COLUMNS
    MARK0000  'MARKER'                 'INTORG'
    c0        Obj       5
    c0        r0        1
    c1        Obj       4
    c1        r0        1
    c2        Obj       3
    c2        r1        2
    c2        r2        1
    MARK0001  'MARKER'                 'INTEND'
    c3        Obj       1
    c3        r1        1
    MARK0002  'MARKER'                 'INTORG'
    c4        Obj       -2
    c4        r2        2
    MARK0003  'MARKER'                 'INTEND'
RHS
    RHS_V     Obj       -10
    RHS_V     r0        1
    RHS_V     r1        9.5
    RHS_V     r2        -5
RANGES
    RANGE     r1        8.5
BOUNDS
 BV BOUND     c0      
 BV BOUND     c1      
 LI BOUND     c2        0
 UP BOUND     c3        2.5
 FR BOUND     c4      
ENDATA
