//! Connections to PostgreSQL. They have a thread of their own, so a caller may block on them from anywhere.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bid_core::config::StoreSettings;
use bid_core::journal::{Cell, Failure, Postgres, Server};
use bid_core::{Code, Error, Result, read_secret};
use futures_util::StreamExt;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{AsyncMessage, Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::http::cause;

/// With the one that listens, a Runner has four.
const CONNECTIONS: usize = 3;
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// For a reply. A server that has vanished is noticed sooner, by TCP.
const PATIENCE: Duration = Duration::from_secs(60);
const SILENCE: Duration = Duration::from_secs(10);

pub struct Connections {
    pool: Arc<Pool>,
    runtime: Option<Runtime>,
    address: String,
}

struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    idle: Mutex<Vec<Client>>,
    permits: Semaphore,
}

/// The store that `settings` name, or `None` if they name none. Nothing is connected until it is used.
pub fn open(settings: &StoreSettings) -> Result<Option<Postgres>> {
    let Some(config) = settings.url_file.as_deref().map(read_address).transpose()? else { return Ok(None) };
    Ok(Some(Postgres::new(Arc::new(Connections::new(config, settings.ca_file.as_deref())?))))
}

/// Whether `settings` name another machine, and turn TLS off for it.
pub fn is_unencrypted(settings: &StoreSettings) -> bool {
    let config = settings.url_file.as_deref().and_then(|file| read_address(file).ok());
    config.is_some_and(|config| config.get_ssl_mode() == SslMode::Disable && !is_local(&config))
}

fn read_address(file: &Path) -> Result<Config> {
    parse_address(&read_secret(file)?).map_err(|problem| {
        let hint = "It should hold one line, such as postgresql://USER:PASSWORD@HOST/DATABASE.";
        Error::new(Code::InvalidSetting, format!("{} holds no database's address: {problem}", file.display()), hint)
    })
}

/// TLS is always verified, and is required of every other machine unless the address turns it off.
fn parse_address(text: &str) -> Result<Config, String> {
    let text = text.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    // The parser's own cause could quote a part of the password.
    let mut config: Config = text.parse().map_err(|error: tokio_postgres::Error| error.to_string())?;
    if config.get_hosts().is_empty() {
        return Err("it names no host".into());
    }
    if config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(if is_local(&config) { SslMode::Disable } else { SslMode::Require });
    }
    config.application_name("bidctl").connect_timeout(CONNECT_PATIENCE).tcp_user_timeout(SILENCE);
    config.keepalives_idle(SILENCE).keepalives_interval(SILENCE / 4).keepalives_retries(4);
    Ok(config)
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()),
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|ip| ip.is_loopback())
}

fn describe(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => String::new(),
    };
    let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
    format!("{database} on {host}:{}", config.get_ports().first().unwrap_or(&5432))
}

fn tls(config: &Config, ca_file: Option<&Path>) -> Result<rustls::ClientConfig> {
    let invalid = |problem: String| Error::new(Code::InvalidSetting, problem, "Name a PEM file as `store.ca_file`.");
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let (builder, mut roots) = (builder.map_err(Error::internal)?, rustls::RootCertStore::empty());
    if let Some(file) = ca_file {
        let unreadable = |error| invalid(format!("could not read {}: {error}", file.display()));
        let certificates = CertificateDer::pem_file_iter(file).map_err(unreadable)?;
        roots.add_parsable_certificates(certificates.collect::<Result<Vec<_>, _>>().map_err(unreadable)?);
        if roots.is_empty() {
            return Err(invalid(format!("{} holds no certificate", file.display())));
        }
    } else if config.get_ssl_mode() != SslMode::Disable {
        let builder = builder.with_platform_verifier().map_err(|error| invalid(error.to_string()))?;
        return Ok(builder.with_no_client_auth());
    }
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

impl Connections {
    fn new(config: Config, ca_file: Option<&Path>) -> Result<Self> {
        let (tls, address) = (MakeRustlsConnect::new(tls(&config, ca_file)?), describe(&config));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let pool = Arc::new(Pool { config, tls, idle: Mutex::default(), permits: Semaphore::new(CONNECTIONS) });
        Ok(Self { pool, runtime: Some(runtime.map_err(Error::internal)?), address })
    }

    fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Result<T, Failure> {
        let (reply, outcome) = std::sync::mpsc::sync_channel(1);
        self.spawn(async move { drop(reply.send(work.await)) });
        outcome.recv().unwrap_or_else(|error| Err(Failure::Lost(error.to_string())))
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        if let Some(runtime) = &self.runtime {
            runtime.spawn(work);
        }
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Server for Connections {
    fn query(&self, sql: &str, parameters: &[Cell]) -> Result<Vec<Vec<Cell>>, Failure> {
        let (pool, sql) = (self.pool.clone(), sql.to_owned());
        let parameters = Vec::from_iter(parameters.iter().cloned().map(Parameter));
        self.wait(async move {
            let (_permit, client) = (pool.permits.acquire().await, pool.client().await?);
            let typed = Vec::from_iter(parameters.iter().map(|it| (it as &(dyn ToSql + Sync), it.sql_type())));
            // It is parsed, bound and run in one exchange, which a pooler cannot split between servers.
            let outcome = tokio::time::timeout(PATIENCE, client.query_typed(&sql, &typed)).await;
            pool.settle(client, outcome)?.iter().map(cells).collect::<Result<_, _>>().map_err(|error| failure(&error))
        })
    }

    fn run(&self, script: &str) -> Result<(), Failure> {
        let (pool, script) = (self.pool.clone(), script.to_owned());
        self.wait(async move {
            let (_permit, client) = (pool.permits.acquire().await, pool.client().await?);
            let outcome = tokio::time::timeout(PATIENCE, client.batch_execute(&script)).await;
            pool.settle(client, outcome)
        })
    }

    fn listen(&self, sql: &'static str, hear: Box<dyn Fn(&str) + Send + Sync>) {
        let pool = self.pool.clone();
        self.spawn(async move {
            loop {
                if let Ok((client, mut connection)) = pool.config.connect(pool.tls.clone()).await {
                    let mut messages = futures_util::stream::poll_fn(move |context| connection.poll_message(context));
                    let hearing = async {
                        while let Some(Ok(message)) = messages.next().await {
                            if let AsyncMessage::Notification(notification) = message {
                                hear(notification.payload());
                            }
                        }
                        drop(messages);
                    };
                    drop(tokio::join!(hearing, client.batch_execute(sql)));
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
    }

    fn address(&self) -> &str {
        &self.address
    }
}

impl Pool {
    async fn client(&self) -> Result<Client, Failure> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        if let Some(client) = std::iter::from_fn(idle).find(|client| !client.is_closed()) {
            return Ok(client);
        }
        let connected = tokio::time::timeout(CONNECT_PATIENCE, self.config.connect(self.tls.clone())).await;
        let connected = connected.map_err(|_| Failure::Unreachable("it does not answer".into()))?;
        let (client, connection) = connected.map_err(|error| Failure::Unreachable(cause(&error)))?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Keeps the connection only after a success. After anything else it may be to a server that is no longer the right one.
    fn settle<T>(
        &self,
        client: Client,
        outcome: Result<Result<T, tokio_postgres::Error>, tokio::time::error::Elapsed>,
    ) -> Result<T, Failure> {
        let value =
            outcome.map_err(|_| Failure::Lost("it does not answer".into()))?.map_err(|error| failure(&error))?;
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(client);
        Ok(value)
    }
}

fn failure(error: &tokio_postgres::Error) -> Failure {
    match error.as_db_error() {
        Some(error) => Failure::Refused { state: error.code().code().into(), message: error.message().into() },
        None => Failure::Lost(cause(error)),
    }
}

#[derive(Debug)]
struct Parameter(Cell);

impl Parameter {
    fn sql_type(&self) -> Type {
        match self.0 {
            // The server works it out from where the parameter stands.
            Cell::Null => Type::UNKNOWN,
            Cell::Integer(_) => Type::INT8,
            Cell::Real(_) => Type::FLOAT8,
            Cell::Text(_) => Type::TEXT,
            Cell::Blob(_) => Type::BYTEA,
        }
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match &self.0 {
            Cell::Null => Ok(IsNull::Yes),
            Cell::Integer(number) => number.to_sql(kind, out),
            Cell::Real(number) => number.to_sql(kind, out),
            Cell::Text(text) => text.to_sql(kind, out),
            Cell::Blob(bytes) => bytes.to_sql(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn cells(row: &Row) -> Result<Vec<Cell>, tokio_postgres::Error> {
    let cell = |column: usize| {
        Ok(match *row.columns()[column].type_() {
            Type::BOOL => row.try_get::<_, Option<bool>>(column)?.into(),
            Type::INT8 => row.try_get::<_, Option<i64>>(column)?.into(),
            Type::FLOAT8 => row.try_get::<_, Option<f64>>(column)?.into(),
            Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(column)?.into(),
            _ => row.try_get::<_, Option<String>>(column)?.into(),
        })
    };
    (0..row.len()).map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_required_of_other_machines_unless_it_is_turned_off() {
        for (address, mode) in [
            ("postgresql://u:p@db.example/bid", SslMode::Require),
            ("postgresql://u:p@db.example/bid?sslmode=prefer", SslMode::Require),
            ("postgresql://u:p@db.example/bid?sslmode=verify-full", SslMode::Require),
            ("postgresql://u:p@db.example/bid?sslmode=disable", SslMode::Disable),
            ("postgresql://u@localhost,db.example/bid", SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1 user=u", SslMode::Require),
            ("postgres://u@127.0.0.1:6432/bid", SslMode::Disable),
            ("postgres://u@localhost/bid?sslmode=require", SslMode::Require),
            ("host=/run/postgresql user=u", SslMode::Disable),
        ] {
            assert_eq!(parse_address(address).unwrap().get_ssl_mode(), mode, "{address}");
        }
    }

    #[test]
    fn no_message_holds_the_password() {
        assert_eq!(describe(&parse_address("postgresql://u:hunter2@db:6/bid").unwrap()), "bid on db:6");
        for address in ["postgresql://u:hunter2@db:port/bid", "hunter2=1", "postgresql://u:hunter2@/bid", "hunter2"] {
            assert!(!parse_address(address).unwrap_err().contains("hunter2"), "{address}");
        }
    }
}
