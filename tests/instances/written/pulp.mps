*SENSE:Maximize
NAME          plan
ROWS
 N  OBJ
 L  _C1
 L  _C2
 G  _C3
COLUMNS
    MARK      'MARKER'                 'INTORG'
    n         _C2        2.000000000000e+00
    n         _C3        1.000000000000e+00
    n         OBJ        3.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    x_0_      _C1        1.000000000000e+00
    x_0_      OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    x_1_      _C1        1.000000000000e+00
    x_1_      OBJ        4.000000000000e+00
    MARK      'MARKER'                 'INTEND'
    y         _C2        1.000000000000e+00
    y         OBJ        1.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    z         _C3        2.000000000000e+00
    z         OBJ       -2.000000000000e+00
    MARK      'MARKER'                 'INTEND'
RHS
    RHS       _C1        1.000000000000e+00
    RHS       _C2        9.500000000000e+00
    RHS       _C3       -5.000000000000e+00
BOUNDS
 LO BND       n          0.000000000000e+00
 BV BND       x_0_    
 BV BND       x_1_    
 UP BND       y          2.500000000000e+00
 FR BND       z       
ENDATA
