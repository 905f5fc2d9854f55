job "sysbatch" {
  type = "sysbatch"
  group "g" {
    task "t" { driver = "raw_exec" }
  }
}
