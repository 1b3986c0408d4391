\* Source Pyomo model name=unknown *\

max 
o:
+10 ONE_VAR_CONSTANT
+5 x(0)
+4 x(1)
+3 n
+1 y
-2 z

s.t.

c_u_a_:
+1 x(0)
+1 x(1)
<= 1

r_l_b_:
+2 n
+1 y
>= 1

r_u_b_:
+2 n
+1 y
<= 9.5

c_l_c_:
+1 n
+2 z
>= -5

bounds
   1 <= ONE_VAR_CONSTANT <= 1
   0 <= x(0) <= 1
   0 <= x(1) <= 1
   0 <= n <= +inf
   0 <= y <= 2.5
   -inf <= z <= +inf
general
  n
  z
binary
  x(0)
  x(1)
end
