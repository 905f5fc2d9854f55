job "batch" {
  type = "batch"
  group "g" {
    count = 3
    reschedule { attempts = 2 }
    network { mode = "cni/mesh" }
    task "t" {
      driver = "raw_exec"
      dispatch_payload { file = "in" }
    }
  }
}
