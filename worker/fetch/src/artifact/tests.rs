use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Command;

use drover_config::ByteSize;
use tar::EntryType::{Link, Regular, Symlink};
use tempfile::TempDir;

use super::*;
use crate::testing::{Server, deadline, gzip, reply, tar, zstd};

struct Fetched {
    root: TempDir,
    outcome: Result<(), String>,
}

impl Fetched {
    /// Each file as `PATH=CONTENT`.
    fn files(&self) -> Vec<String> {
        self.outcome.clone().unwrap();
        let root = self.root.path();
        let text = |path: PathBuf| {
            Some(format!("{}={}", path.display(), fs::read_to_string(root.join(&path)).ok()?))
        };
        let mut files = Vec::from_iter(install::list(root).unwrap().into_iter().filter_map(text));
        files.retain(|file| !file.contains(".git/"));
        files.sort();
        files
    }

    #[track_caller]
    fn refused(&self, why: &str) {
        let error = self.outcome.clone().unwrap_err();
        assert!(error.contains(why), "{error}");
        assert_eq!(fs::read_dir(self.root.path()).unwrap().count(), 0, "{error}");
    }
}

fn artifact(source: String) -> Artifact {
    Artifact { source, destination: "local".into(), ..Artifact::default() }
}

fn fetch_into(root: TempDir, artifact: &Artifact, config: &ArtifactConfig) -> Fetched {
    let (staging, (deadline, _wanted)) = (TempDir::new().unwrap(), deadline());
    let outcome = artifact.fetch(config, (root.path(), staging.path()), &deadline);
    Fetched { outcome: outcome.map_err(|error| error.to_string()), root }
}

fn fetch(artifact: &Artifact) -> Fetched {
    fetch_into(TempDir::new().unwrap(), artifact, &ArtifactConfig::default())
}

fn serving(files: Vec<(&'static str, Vec<u8>)>) -> (Server, impl Fn(&str) -> Artifact) {
    let server = Server::start(move |target, _| {
        let found = files.iter().find(|(name, _)| Some(*name) == target[1..].split('?').next());
        found.map_or(reply(404, "", b""), |(_, content)| reply(200, "", content))
    });
    let address = server.address.clone();
    (server, move |path: &str| artifact(format!("http://{address}/{path}")))
}

fn zip(name: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(b"x").unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn files_and_archives_arrive_as_their_options_say() {
    let app = tar(&[("./app-1/bin/run", Regular, "x"), ("app-1/run", Symlink, "bin/run")]);
    let sum = Checksum::sha256(b"x");
    let (server, at) = serving(vec![
        ("a.txt", b"x".to_vec()),
        ("a.txt.gz", gzip(b"x")),
        ("app.tgz", gzip(&app)),
        ("app.tar.zst", zstd(&app)),
        ("plain", app),
        ("app.zip", zip("d/f")),
        ("SUMS", format!("{}  other\r\n{} *a.txt\r\n", "0".repeat(64), sum.hex()).into()),
    ]);
    let whole = ["local/app-1/bin/run=x", "local/app-1/run=x"];
    for (path, expected) in [
        ("a.txt?sig=a%2Fb&filename=b", &["local/b=x"][..]),
        (&format!("a.txt?checksum={sum}"), &["local/a.txt=x"]),
        ("a.txt?checksum=9dd4e461268c8034f5c8564e155c67a6", &["local/a.txt=x"]),
        (&format!("a.txt?checksum=file:http://{}/SUMS", server.address), &["local/a.txt=x"]),
        ("a.txt.gz", &["local/a.txt=x"]),
        ("app.tgz", &whole),
        ("app.tar.zst", &whole),
        ("plain?archive=tar", &whole),
        ("app.tgz//*/bin", &["local/run=x"]),
        ("app.zip", &["local/d/f=x"]),
    ] {
        assert_eq!(fetch(&at(path)).files(), expected, "{path}");
    }
    assert_eq!((server.count("/a.txt?sig=a%2fb "), server.count("checksum")), (1, 0));
    let named = Artifact { mode: Mode::File, destination: "local/n/m".into(), ..at("a.txt.gz") };
    assert_eq!(fetch(&named).files(), ["local/n/m=x"]);
    assert!(fetch(&at("app.zip?archive=false")).root.path().join("local/app.zip").is_file());
    let mode =
        fetch(&at("app.tgz")).root.path().join("local/app-1/bin/run").metadata().unwrap().mode();
    assert_eq!(mode & 0o7777, 0o755);

    fetch(&at("a.txt?checksum=md5:00000000000000000000000000000000"))
        .refused("its checksum is md5:9dd4");
    fetch(&at("absent?token=hidden")).refused("/absent answered 404");
    fetch(&at("a.txt?archive=rar")).refused("no format");
    fetch(&at("a.txt?archive=zip")).refused("cannot read the archive");
    fetch(&Artifact { mode: Mode::File, ..at("app.tgz") }).refused("not one file");
    for source in ["file:///etc/passwd", "git::file:///etc", "hg::http://127.0.0.1/a"] {
        fetch(&artifact(source.to_owned())).refused("by HTTP, HTTPS, git and S3");
    }
}

#[test]
fn nothing_is_written_outside_the_destination_or_beyond_a_limit() {
    let outside = TempDir::new().unwrap();
    let far = outside.path().to_str().unwrap();
    let (_server, at) = serving(vec![
        ("dots.tar", tar(&[("../f", Regular, "x")])),
        ("dots.zip", zip("../f")),
        ("through.tar", tar(&[("l", Symlink, far), ("l/f", Regular, "x")])),
        ("link.tar", tar(&[("d/l", Symlink, "../../secrets")])),
        ("chain.tar", tar(&[("a", Symlink, "."), ("b", Symlink, "a/..")])),
        ("hard.tar", tar(&[("h", Link, "../../../../etc/hostname")])),
        ("three.tar", tar(&[("a", Regular, "x"), ("b", Regular, "x"), ("c", Regular, "x")])),
        ("bomb.gz", gzip(&[0; 1 << 20])),
        ("large", vec![0; 20_000]),
        ("f", b"x".to_vec()),
    ]);
    for name in [
        "dots.tar",
        "dots.zip",
        "through.tar",
        "link.tar",
        "chain.tar",
        "hard.tar",
        "f?filename=../f",
    ] {
        fetch(&at(name)).refused("leads out");
    }
    let small = ArtifactConfig {
        http_max_size: ByteSize(15_000),
        decompression_size_limit: ByteSize(1000),
        decompression_file_count_limit: 2,
        ..ArtifactConfig::default()
    };
    for (name, limit) in
        [("large", "http_max_size"), ("bomb.gz", "size_limit"), ("three.tar", "count_limit")]
    {
        fetch_into(TempDir::new().unwrap(), &at(name), &small).refused(limit);
    }
    // A task has put a link in the way.
    let root = TempDir::new().unwrap();
    symlink(far, root.path().join("local")).unwrap();
    let planted = Artifact { destination: "local/d".into(), ..at("f") };
    assert!(fetch_into(root, &planted, &small).outcome.unwrap_err().contains("leads out"));
    assert_eq!(fs::read_dir(far).unwrap().count(), 0);
}

#[test]
fn a_download_outlasts_failures_and_keeps_its_credentials_from_other_servers() {
    let tries = parking_lot::Mutex::new(0);
    let other = Server::start(move |_, _| {
        *tries.lock() += 1;
        match *tries.lock() {
            1 => reply(429, "Retry-After: 0", b""),
            2 => reply(200, "", b"whole").split_last().unwrap().1.to_vec(),
            _ => reply(200, "", b"whole"),
        }
    });
    let location = format!("Location: http://{}/moved", other.address);
    let first = Server::start(move |_, _| reply(302, &location, b""));
    let headers = [("X-Token".to_owned(), "t".to_owned())].into();
    let asked = Artifact { headers, ..artifact(format!("http://u:p@{}/f", first.address)) };
    assert_eq!(fetch(&asked).files(), ["local/f=whole"]);
    assert_eq!([first.count("x-token"), first.count("authorization: basic")], [3, 3]);
    assert_eq!([other.count("x-token"), other.count("authorization")], [0, 0]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let brief = ArtifactConfig {
        http_read_timeout: std::time::Duration::from_millis(50),
        ..Default::default()
    };
    let never = artifact(format!("http://u:hidden@{}/f", silent.local_addr().unwrap()));
    let error = fetch_into(TempDir::new().unwrap(), &never, &brief).outcome.unwrap_err();
    assert!(error.contains("did not finish") && !error.contains("hidden"), "{error}");
}

#[test]
fn a_repository_is_cloned_at_its_ref() {
    let repository = TempDir::new().unwrap();
    let script = "git init -q . && git config user.name n && git config user.email n@example.com
        mkdir d; echo -n 1 >d/f; git add .; git commit -qm 1; git tag v1
        echo -n 2 >d/f; git commit -qam 2; git update-server-info";
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(&repository)
            .status()
            .unwrap()
            .success()
    );
    let files = repository.path().join(".git");
    let server = Server::start(move |target, _| {
        let file = fs::read(files.join(target[1..].split('?').next().unwrap()));
        file.map_or(reply(404, "", b""), |content| reply(200, "", &content))
    });
    let at = |rest: &str| fetch(&artifact(format!("git::http://{}/{rest}", server.address)));
    assert_eq!(at("").files(), ["local/d/f=2"]);
    assert_eq!(at("/d?ref=v1").files(), ["local/f=1"]);
    at("?ref=--help").refused("dash");
    at("?ref=absent").refused("git checkout");
}

#[test]
fn s3_gives_one_object_or_all_below_a_prefix() {
    let server = Server::start(|target, head| match target {
        _ if !head.contains("credential=id/") || !head.contains("/eu/s3/") => reply(403, "", b""),
        "/b/d/a%20b" | "/b/d/e/f" => reply(200, "", b"x"),
        "/b/?encoding-type=url&list-type=2&prefix=d%2F&start-after=" => {
            reply(200, "", b"<Key>d/</Key><Key>d/a+b</Key><Key>d/e/f</Key>")
        }
        _ if target.contains("list-type") => reply(200, "", b""),
        _ => reply(404, "", b""),
    });
    let keys = "region=eu&aws_access_key_id=id&aws_access_key_secret=hidden";
    let at = |key: &str| fetch(&artifact(format!("s3::http://{}/b/{key}?{keys}", server.address)));
    assert_eq!(at("d/a b").files(), ["local/a b=x"]);
    assert_eq!(at("d").files(), ["local/a b=x", "local/e/f=x"]);
    at("absent").refused("404");
    assert_eq!(server.count("hidden"), 0);
}

#[test]
fn short_forms_are_expanded() {
    for (text, protocol, url, part) in [
        ("github.com/a/b/c/d?ref=x", Protocol::Git, "https://github.com/a/b.git", "c/d"),
        ("github.com/a/b.git//c", Protocol::Git, "https://github.com/a/b.git", "c"),
        ("git@example.com:a/b.git", Protocol::Git, "ssh://git@example.com/a/b.git", ""),
        (
            "b.s3-eu-west-1.amazonaws.com/k",
            Protocol::S3,
            "https://b.s3-eu-west-1.amazonaws.com/k",
            "",
        ),
        ("http://[::1]/a", Protocol::Http, "http://[::1]/a", ""),
    ] {
        let source = Source::parse(text, &BTreeMap::new()).unwrap();
        assert_eq!(
            (source.protocol, source.url.as_str(), &*source.subdirectory),
            (protocol, url, part)
        );
    }
}
