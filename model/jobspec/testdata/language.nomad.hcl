# Variables, expressions, templates, functions and shorthands.
variable "ports" {
  type    = map(number)
  default = { http = 0, admin = "9000" }
}

variable "zones" {
  type    = set(string)
  default = ["b", "a", "b"]

  validation {
    condition     = length(var.zones) > 0
    error_message = "Name at least one zone."
  }
}

variables {
  people = [{ name = "ada", team = "x" }, { name = "bo", team = "x" }]
}

locals {
  image = "${local.repository}:${1 + 0.5}"
}

locals {
  repository = "example/app"
}

job "label" {
  name        = "language"
  datacenters = var.zones
  meta        = { "with.dot" = true, long = 123456789012345678 }

  vault { role = "job" }
  periodic { crons = ["@daily"] }
  constraint { distinct_hosts = true }
  constraint { distinct_property = meta.rack }

  affinity {
    attribute = "${attr.kernel.version}"
    version   = ">= 5"
  }

  group "group" {
    vault { role = "group" }

    network {
      dynamic "port" {
        for_each = var.ports
        labels   = [port.key]
        content { static = port.value }
      }
    }

    dynamic "service" {
      for_each = var.zones
      iterator = zone
      content { name = "${zone.key}-${zone.value}" }
    }

    task "inner" {
      identity { name = "other" }
      identity { name = "default" }
    }
  }

  task "lone" {
    env = { IMAGE = local.image, PORT = "${NOMAD_PORT_http}" }

    config {
      run_time  = ["a${ attr.x }b", "${meta["a.b"]}", node.unique.name, "$${a} $$b %%{c}"]
      operators = [1 + 2 * 3, 7 / 2, -7 % 3, "1" + 2, 1 == "1", !true || 2 >= 1, true ? 1 : "a"]
      numbers   = "${1.50} ${1e21} ${0.1 + 0.2}"
      splats    = [var.people[*].name, var.people.*.name, var.people.1.team, null[*]]
      filtered  = [for i, p in var.people : "${i}${p.name}" if p.name != "ada"]
      grouped   = { for p in var.people : p.team => p.name... }
      written   = { a = { b = 1 } }
      computed  = merge({ a = 1 }, null, { b = 2 })
      absent    = null
      directive = "%{if false}a%{else} b %{~endif}"
      guarded   = [try(var.ports.none, 1), can(var.ports.http), convert("1", number)]

      mount "one" "two" {
        kept = null
        options { a = 1 }
      }

      indented = <<-EOT
        first

          ${local.image} \n $${kept}
        %{ for zone in var.zones ~}
        zone ${zone}
        %{ endfor ~}
      EOT

      plain = <<EOT
  {{ env "x" }}

  %{~ if true ~}

  b
%{ endif }
EOT

      text = [
        chomp("a\r\n\n"), indent(2, "a\nb"), join(",", ["a"], [1]), lower("É"), upper("é"),
        regex_replace("ab", "(a)", "$1-$${1}x"), replace("a.b", ".", "-"), reverse("ab"),
        split(",", "a,"), split("", "ab"), strlen("é"), strrev("ab"), substr("hello", -3, 2),
        title("a b-c_d"), trim("?a!", "?!"), trimprefix("ab", "a"), trimspace(" a "),
        trimsuffix("ab", "b"), basename("a/b/"), dirname("a"), dirname("/a/b/../c"),
        format("%5.2f|%-3s|%03d|%v|%q|%x|%t|%%|%+[3]d", 1.5, "a", 3, [1], "x", 255, true),
        formatlist("%s-%s", ["a", "b"], "c"),
      ]
      arithmetic = [
        abs(-1.5), ceil(1.2), floor(-1.2), log(8, 2), max([1, 3]...), min(2, 1), parseint("ff", 16),
        pow(2, 10), range(2), range(3, 1), range(0, 1, 0.5), signum(-4),
      ]
      collections = [
        chunklist([1, 2, 3], 2), coalesce(null, "a"), coalescelist([], [1]), compact(["", "a"]),
        concat([1], ["a"]), contains([1], 1), distinct([2, 1, 2]), element([1, 2], 3),
        flatten([[1, [2]], 3]), index(["a", "b"], 1), keys(var.ports), length([1]),
        lookup(var.ports, "none", 1), setintersection([1, 2], [2]), setproduct([1], ["a", "b"]),
        setunion([10], [9]), slice([1, 2, 3], 1, 2), sort([10, 9]), values(var.ports),
        zipmap(["a"], [1]),
      ]
      encodings = [
        base64decode("w6k="), base64encode("é"), jsondecode("{\"a\": [1.5]}"),
        jsonencode({ b = "<é>", a = 1 }), md5("a"), sha1("a"), sha256("a"), sha512("a"),
        urlencode("a b/~*é"), strlen(uuidv4()),
      ]
    }
  }
}
