job "plain" {
  group "g" {
    task "t" { driver = "raw_exec" }
  }
  task "alone" { driver = "raw_exec" }
}
