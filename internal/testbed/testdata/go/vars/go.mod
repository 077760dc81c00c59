module vars

go 1.19
