port: 8080
folder: {{ tpldir }}
sees: {{ outer | default('nothing') }}
