# The functions whose results are hard to get to the byte, and the blocks that tasks inherit.
locals {
  long = join(" ", [for n in range(40) : n % 7 == 0 ? "word " : "word"])
}

job "functions" {
  secret "of_job" {
    provider = "nomad"
    path     = "nomad/jobs/functions"
  }

  group "g" {
    secret "of_group" {
      provider = "vault"
      path     = "kv/data/g"

      config {
        engine = "kv_v2"
      }
    }

    task "t" {
      env {
        WORD = "${secret.of_job.word}"
      }

      config {
        yaml_nested = yamlencode({ a = 1, b = [1, "x", { c = null, d = [] }, [1, [2]], {}], e = { f = true, g = {} }, "h i" = 1.5 })
        yaml_lines  = yamlencode({ a = "a\nb\n", b = "a\n\nb", c = "a\n\n", d = " a\nb", e = "a \nb", f = "\n", g = ["a\nb"], "k\nk" = 1, l = "a\r\nb" })
        yaml_text   = yamlencode(["é\t\"\\\u0001\u007f\u00a0😀\u2028\ufeff", ""])
        yaml_folded = yamlencode({ a = { b = local.long }, (substr(local.long, 0, 100)) = "a b c", (local.long) = [1, 2] })
        yaml_alone  = [for it in ["a", 1, null, true, [], {}, "a\nb", "a\n\n", local.long] : yamlencode(it)]

        yaml_words   = yamldecode("[yes, No, on, OFF, y, n, True, ~, null, '', \"yes\", !!str 1, 1:30, 1.2.3, inf, nan]")
        yaml_numbers = yamldecode("[010, 0x1f, 0o17, 0b11, 1_000, 1e3, 1.5, .5, +1, -1, 09, 1., -0x1f, '1']")
        yaml_times   = yamldecode("[2001-12-14, 2001-12-14T21:59:43.10-05:00, 2001-12-14 21:59:43, 2001-12, 2001-13-01]")
        yaml_anchors = yamldecode("---\na: &x {b: 1, c: 2}\nd: *x\ne:\n  <<: *x\n  c: 3\nf:\n  <<: [*x]\n1: |\n  one\n  two\n")
        csv          = csvdecode("a,b\r\n1,\"x,\"\"y\"\"\"\n\n 2,\n")

        hosts   = [cidrhost("10.1.2.3/16", 258), cidrhost("10.0.0.0/24", -1), cidrhost("10.0.0.0/24", -256), cidrhost("fd00::/64", 34)]
        masks   = [cidrnetmask("10.0.0.0/12"), cidrnetmask("fd00::/64")]
        subnet  = [cidrsubnet("10.1.2.0/24", 4, 15), cidrsubnet("10.0.0.0/24", 0, 0), cidrsubnet("fd00:1::/56", 16, 162)]
        subnets = [cidrsubnets("10.1.0.0/16", 4, 4, 8, 4), cidrsubnets("fd00::/56", 16, 16, 32)]

        dates = [
          formatdate("YYYY YY MMMM MMM MM M DD D EEEE EEE hh h HH H AA aa mm m ss s ZZZZZ ZZZZ ZZZ Z 'at' '' 'o''c' %", "2018-01-02T00:04:05.5-08:00"),
          formatdate("ZZZZZ ZZZZ ZZZ Z H aa", "2018-01-02T13:04:05Z"),
          timeadd("2017-11-22T00:00:00.7+01:00", "-1.5h"),
          timeadd("2017-11-22T00:00:00+00:00", "500ms"),
        ]

        ids      = [for space in ["dns", "url", "oid", "x500", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"] : uuidv5(space, "a.example")]
        path     = pathexpand("a/../~b")
        exponent = format("%e %E %.2e %12.1e|", 1234.5678, 0.00012, 5, -1e100)
        shortest = format("%g %G %g %g %g %10.3g|%+g %g %.0g %.8g %.3g %g", 1234.5678, 1e-7, 1e21, 1000000, 0.0001, 1234.5, 1, 123456, 27, 1234567.5, 100, 0)
        patterns = [regex_replace("a-b.é", "[\\w-.]+", "_"), regex_replace("né.1", "\\pL+\\Q.\\E", "")]
      }
    }
  }
}
