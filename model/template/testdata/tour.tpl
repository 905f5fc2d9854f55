{{- /* Rendered alike by a stock client, whose output is in tour.txt. */ -}}
env: {{ env "NOMAD_TASK_NAME" }} [{{ env "ABSENT" }}] {{ envOrDefault "ABSENT" "or" }} {{ mustEnv "NOMAD_TASK_NAME" }}
literals: {{ 0x1f }} {{ 010 }} {{ -3 }} {{ 1.50 }} {{ 1e6 }} {{ 1e21 }} {{ 'a' }} {{ "a\tb\u00e9}}" }} {{ `r\n` }} {{ true }}
trim: a {{- " b " -}} c {{- 3 }}
{{ $n := 1 }}{{ if gt $n 0 }}{{ $n = 2 }}{{ $inner := 9 }}{{ end }}scope: {{ $n }}
branch: {{ if eq $n 0 }}a{{ else if eq $n 1 2 }}b{{ else }}c{{ end }} {{ with "" }}d{{ else with "e" }}{{ . }}{{ end }}
logic: {{ or "" 0 "x" }} {{ and 1 0 (index "" 9) }} {{ "p" | or "" }} {{ not 0 }} {{ ne "a" "b" }} {{ le 2 2 }} {{ lt "a" "b" }} {{ ge 1.5 2.5 }}
range: {{ range $i, $e := split "," " a,,b,c,d " }}{{ if not $e }}{{ continue }}{{ end }}{{ if eq $i 3 }}{{ break }}{{ end }}{{ $i }}={{ . }} {{ end }}{{ range split "," "" }}x{{ else }}none{{ end }} {{ range loop 2 4 }}{{ . }}{{ end }} {{ range 2 }}{{ . }}{{ end }}
{{ define "pair" }}<{{ . }}{{ $ }}>{{ end }}named: {{ template "pair" 1 }} {{ block "inline" "b" }}{{ . }}{{ end }}
numbers: {{ 5 | subtract 2 }} {{ add 1 2.5 }} {{ 7 | divide 2 }} {{ 7 | modulo 4 }} {{ multiply 2 3 }} {{ minimum 1 2 }} {{ maximum 1 2 }} {{ "12" | parseInt | add 1 }} {{ parseFloat "0.25" }} {{ parseBool "T" }}
printf: {{ printf "%s|%5d|%-4s|%03d|%+d|%.2f|%q|%x|%X|%v|%t|%.1s|100%%" "a" 1 "b" -2 3 0.126 "q\"\n" 255 "hi" (split "," "a,b") true "xy" }} {{ print 1 2 "a" 3 }} {{ println "a" 1 -}}
text: {{ "aB" | toUpper }} {{ toLower "aB" }} [{{ trimSpace " a " }}] {{ "a-b" | trimPrefix "a" }} {{ "a-b" | trimSuffix "b" }} {{ "a.b" | replaceAll "." "_" }} {{ split "," "a,b" | join "+" }} {{ len "abc" }} {{ slice "abcd" 1 3 }} {{ slice (split "," "a,b,c") 1 }} {{ "" | sprig_default "d" }}
patterns: {{ "ab" | regexMatch "^a" }} {{ "a1b22" | regexReplaceAll `(\d+)` "<${1}>" }} {{ split "," "a,b" | contains "b" }} {{ in (split "," "a,b") "c" }}
codes: {{ base64Encode "a?>" }} {{ base64URLEncode "a?>" }} {{ base64Decode "YT8+" }} {{ base64URLDecode "YT8-" }} {{ sha256Hex "a" }}
{{ "a\n\nb" | indent 2 }}
{{ with parseJSON `{"b": [1, 2.5, null], "a": {"c": "<&>"}, "n": 12345678}` }}json: {{ .a.c }} {{ index .b 1 }} {{ .n }} {{ .absent }} {{ . }} {{ toJSON . }} {{ .a | toUnescapedJSON }}
{{ .b | toJSONPretty }}{{ end }}
{{ with nomadVar "nomad/jobs/tour" }}variable: {{ .user }} {{ .user.Value | toUpper }} {{ index . "a-b" }} [{{ .absent }}] {{ .Keys }} {{ .Values }} {{ range .Tuples }}{{ .K }}={{ .V }} {{ end }}{{ range $k, $v := . }}{{ $k }}:{{ $v }} {{ end }}{{ len . }} {{ .Metadata.Path }} {{ .ItemsMap | toJSON }} {{ .user | toJSON }}{{ end }}
variables: {{ nomadVarExists "nomad/jobs/tour" }} {{ nomadVarExists "nomad/jobs/tour/main" }} {{ range nomadVarList "nomad/jobs/tour" }}{{ . }} {{ .Namespace }}{{ end }}
service: {{ range nomadService "db" }}{{ .Name }} {{ .Address }}:{{ .Port }} {{ .Tags }} {{ .Datacenter }} {{ .JobID }}{{ end }} {{ len (nomadService "a.db") }} {{ len (nomadService "c.db") }} {{ range nomadService 1 "key" "db" }}{{ .Port }}{{ end }} {{ range nomadService "absent" }}x{{ end }}
services: {{ range nomadServices }}{{ .Name }} {{ .Tags }}{{ end }}
