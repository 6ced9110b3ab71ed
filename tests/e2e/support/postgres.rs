//! A PostgreSQL server of the test's own, and what can stand between it and a Runner.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::process::{Background, send};
use super::{User, eventually, free_port, tools};

pub const PASSWORD: &str = "not-a-real-password";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Database {
    pub port: u16,
    programs: PathBuf,
    server: Mutex<Option<Child>>,
    folder: TempDir,
}

pub fn url(port: u16) -> String {
    format!("postgresql://bid:{PASSWORD}@127.0.0.1:{port}/bid")
}

impl Database {
    /// With a database `bid`, which an ordinary user `bid` owns. `None` if the test is to be skipped.
    pub fn start() -> Option<Self> {
        let (programs, folder) = (tools::installed("PostgreSQL")?, tempfile::tempdir_in("/tmp").unwrap());
        if nix::unistd::geteuid().is_root() {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let database = Self { port: free_port(), programs, server: Mutex::default(), folder };
        let flags = ["-D", "data", "-U", "admin", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync"];
        let made = database
            .program("postgres/initdb")
            .args(flags)
            .args(["--auth-host=scram-sha-256", "--auth-local=trust"])
            .output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        database.resume();
        database.run("postgres", &format!("CREATE USER bid PASSWORD '{PASSWORD}'"));
        database.run("postgres", "CREATE DATABASE bid OWNER bid");
        Some(database)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// One of the server's programs, as the user who owns its files.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name).canonicalize().unwrap());
        command.env_clear().current_dir(self.folder()).stdin(Stdio::null());
        if nix::unistd::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn psql(&self, database: &str, sql: &str) -> std::process::Output {
        let mut psql = self.program("postgres/psql");
        psql.arg("-h").arg(self.folder()).args([
            "-p",
            &self.port.to_string(),
            "-U",
            "admin",
            "-XAtq",
            "-c",
            sql,
            database,
        ]);
        psql.output().unwrap()
    }

    #[track_caller]
    fn run(&self, database: &str, sql: &str) -> String {
        let output = self.psql(database, sql);
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.run("bid", sql)
    }

    /// How many entries hold `text`.
    pub fn entries_with(&self, text: &str) -> usize {
        self.sql(&format!("SELECT count(*) FROM entries WHERE position('{text}' IN convert_from(bytes, 'UTF8')) > 0"))
            .parse()
            .unwrap()
    }

    /// As after a power cut: it makes no checkpoint, and answers nobody.
    pub fn crash(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            send(server.id() as i32, Signal::SIGQUIT);
            server.wait().unwrap();
        }
    }

    pub fn resume(&self) {
        let log = fs::File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let mut server = self.program("postgres/postgres");
        server.args(["-D", "data", "-p", &self.port.to_string(), "-h", "127.0.0.1", "-c", "shared_buffers=16MB", "-k"]);
        *self.server.lock().unwrap() = Some(server.arg(self.folder()).stderr(log).spawn().unwrap());
        eventually(|| self.psql("postgres", "SELECT").status.success());
    }

    /// A PgBouncer that gives each transaction whichever of its few connections is free, and its port.
    pub fn pooler(&self) -> (Background, u16) {
        let (port, server) = (free_port(), self.port);
        let settings = format!(
            "[databases]\nbid = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\npool_mode = transaction\ndefault_pool_size = 4\nserver_login_retry = 1\n\
             auth_type = scram-sha-256\nauth_file = users"
        );
        for (name, content) in [("pgbouncer.ini", settings), ("users", format!("\"bid\" \"{PASSWORD}\"\n"))] {
            fs::write(self.folder().join(name), content).unwrap();
            fs::set_permissions(self.folder().join(name), fs::Permissions::from_mode(0o644)).unwrap();
        }
        let pooler = Background(self.program("pgbouncer").arg("pgbouncer.ini").stderr(Stdio::null()).spawn().unwrap());
        eventually(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        (pooler, port)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}

/// Passes connections on, and can hang up in place of passing on the reply to a commit.
pub struct Proxy {
    pub port: u16,
    /// One commit in so many loses its reply. 0 for none.
    pub one_in: AtomicUsize,
    pub dropped: AtomicUsize,
    commits: AtomicUsize,
}

impl Proxy {
    pub fn to(port: u16) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (one_in, dropped, commits) = Default::default();
        let proxy = Arc::new(Self { port: listener.local_addr().unwrap().port(), one_in, dropped, commits });
        let shared = proxy.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", port)) {
                    shared.clone().connect(client, server);
                }
            }
        });
        proxy
    }

    fn connect(self: Arc<Self>, client: TcpStream, server: TcpStream) {
        let holds = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
        let is_doomed = Arc::new(AtomicBool::new(false));
        let (proxy, dooms) = (self.clone(), is_doomed.clone());
        pump(&client, &server, move |request| {
            let one_in = proxy.one_in.load(Ordering::SeqCst);
            let is_commit = holds(request, b"FROM write_all(") || holds(request, b"FROM acquire(");
            if is_commit && one_in > 0 && proxy.commits.fetch_add(1, Ordering::SeqCst).is_multiple_of(one_in) {
                dooms.store(true, Ordering::SeqCst);
            }
            true
        });
        pump(&server, &client, move |reply| {
            // The server says that it is ready only once it has committed.
            let is_dropped = is_doomed.load(Ordering::SeqCst) && holds(reply, b"Z\0\0\0\x05I");
            self.dropped.fetch_add(is_dropped.into(), Ordering::SeqCst);
            !is_dropped
        });
    }
}

fn pump(from: &TcpStream, to: &TcpStream, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..size]) || to.write_all(&buffer[..size]).is_err() {
                break;
            }
        }
        from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both)).ok();
    });
}

impl User {
    /// Makes this home the Runner `name` of the database at `port`. Nothing is started.
    pub fn use_store(&self, name: &str, port: u16) {
        let file = self.file("store.url", url(port));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        self.configure("store.url_file", file);
        self.configure("runner.name", name);
        self.configure("runner.lease", 3);
    }
}
