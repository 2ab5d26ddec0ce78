task "t" {
  env { D = "/d" }
  template {
    destination = "own"
    env         = "OWN"
    data        = <<-EOT
      {{ $d := env "D" }}{{ with pkiCert "p" "a=b" }}{{ .Key | writeToFile "secrets/k" "" "" "0400" }}
      {{ if .CA }}{{ .CA | print $d | writeToFile "/e/c" "root" "1" "644" "append,newline" }}{{ end }}
      {{ range secrets "s" }}{{ if . }}{{ break }}{{ end }}{{ writeToFile $d "" "" "0" . }}{{ end }}{{ end }}
    EOT
    write_to_file { path = "/e/c" destination = "c" link = "/l" perms = 440 }
  }
}
