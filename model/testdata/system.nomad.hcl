job "system" {
  type      = "system"
  node_pool = "all"
  group "g" {
    task "t" { driver = "raw_exec" }
  }
  group "rolling" {
    update { max_parallel = 3 }
    task "t" { driver = "raw_exec" }
  }
}
