* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME unknown
OBJSENSE
 MAX
ROWS
 N  o
 L  c_u_a_
 G  r_l_b_
 L  r_u_b_
 G  c_l_c_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     x(0) o 5
     x(0) c_u_a_ 1
     x(1) o 4
     x(1) c_u_a_ 1
     n o 3
     n r_l_b_ 2
     n r_u_b_ 2
     n c_l_c_ 1
     y o 1
     y r_l_b_ 1
     y r_u_b_ 1
     z o -2
     z c_l_c_ 2
     ONE_VAR_CONSTANT o 10
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_u_a_ 1
     RHS r_l_b_ 1
     RHS r_u_b_ 9.5
     RHS c_l_c_ -5
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 BV BOUND x(0)
 BV BOUND x(1)
 LI BOUND n 0
 UI BOUND n 10E20
 LO BOUND y 0
 UP BOUND y 2.5
 LI BOUND z -10E20
 UI BOUND z 10E20
ENDATA
