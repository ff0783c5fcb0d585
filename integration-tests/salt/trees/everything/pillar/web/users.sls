ada: {shell: {{ shell }}, groups: [adm]}
