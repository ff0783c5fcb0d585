kept: test.nop
