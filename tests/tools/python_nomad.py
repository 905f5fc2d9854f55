"""Registers, watches and stops a job with python-nomad, against the server in NOMAD_ADDR."""

import nomad

JOB = """job "snake" {
  group "main" {
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["300"]
      }
    }
  }
}"""

api = nomad.Nomad(timeout=60)
watcher, _, batches = api.event.stream.get_stream(topic="Allocation:snake")
watcher.daemon = True
watcher.start()


def await_allocation(status):
    while True:
        for event in batches.get(timeout=60).get("Events", []):
            if event["Payload"]["Allocation"]["ClientStatus"] == status:
                return


registered = api.jobs.register_job({"Job": api.jobs.parse(JOB, canonicalize=True)})
await_allocation("running")
print("evaluation", api.evaluation.get_evaluation(registered["EvalID"])["Status"])
print("job", api.job.get_job("snake")["Status"])
print(
    "listed", *(job["ID"] for job in api.jobs.get_jobs(filter_='Status == "running"', prefix="s"))
)
print("found", *api.search.search("sn", "jobs")["Matches"]["jobs"])

api.job.deregister_job("snake")
await_allocation("complete")
print("job", api.job.get_job("snake")["Status"])
