#!json
{"from-json": {"test.nop": [{"size": 1.5}]}}
