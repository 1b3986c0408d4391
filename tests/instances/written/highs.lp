\ File written by HiGHS .lp file handler
max
 obj: +5 c0 +4 c1 +3 c2 +1 c3 -2 c4  +10
st
 r0: +1 c0 +1 c1 <= +1
 r1lo: +2 c2 +1 c3 >= +1
 r1up: +2 c2 +1 c3 <= +9.5
 r2: +1 c2 +2 c4 >= -5
bounds
 c0 <= 1
 c1 <= 1
 c3 <= 2.5
 c4 free
bin
 c0
 c1
gen
 c2
 c4
semi
end
