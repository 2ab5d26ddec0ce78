task "t" {
 template {
 exec { command = ["a", "b"] }
 command = "c" }
}