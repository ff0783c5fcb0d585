dropped: test.nop
