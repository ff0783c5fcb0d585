//! Starts and stops a master.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use brine_config::MasterConfig;
use brine_fileserver::Roots;
use brine_http::Server;
use brine_messages::{VERSION, v1};
use brine_sls::secrets::calls::Signatures;
use brine_store::{Database, ParcelStore, ParcelTables};
use brine_sys::notify;
use brine_transport::sockets;
use brine_transport::tls::{Acceptor, Identity};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::auth::access::{Access, Caller};
use crate::auth::secrets::Secrets;
use crate::channels::input::{Input, MAX_INPUTS, Request};
use crate::channels::outbox;
use crate::channels::permits::FairSemaphore;
use crate::engine::{Context, Engine, Setup};
use crate::host::account::DataDirLock;
use crate::host::capacity::Capacity;
use crate::host::platform::RealPlatform;
use crate::host::{MasterError, secrets_key};
use crate::minions::pillars::Pillars;
use crate::net::{self, Backend, Gateway, LocalSocket, MinionPort, Readers};
use crate::parcels::Folder;

/// How many files may be read, written or listed at once.
const FILE_THREADS: usize = 64;
/// How many of one caller's requests that go through the whole fleet may be under way at once. It
/// is low because the engine serves all such requests in its queue before it takes new work.
const SCANS_PER_CALLER: usize = 2;

/// Runs a master until SIGTERM or SIGINT. `signatures` tells it which positional arguments of a job
/// are secret.
pub fn serve(config: MasterConfig, signatures: &'static dyn Signatures) -> Result<(), MasterError> {
    brine_sys::signals::unblock_all()?;
    let capacity = Capacity::claim()?;
    // Bind before giving up root, which a low port or a TLS key that only root can read may need.
    let http = config.http.as_ref().map(Server::bind).transpose();
    // If another master has the data folder, report that, and not that it has the port.
    let data_dir_lock = DataDirLock::begin(&config)?;
    let http = http?;
    let identity = data_dir_lock.with_key_access(|| {
        Identity::load_or_create(&config.key_file()).map_err(MasterError::from)
    })?;
    let key = data_dir_lock.with_key_access(|| secrets_key::load_or_create(&config.key_file()))?;
    let secrets = Arc::new(Secrets { key, signatures });
    let _lock = data_dir_lock.drop_root()?;
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .max_blocking_threads(FILE_THREADS)
        .thread_name("brine-net")
        .enable_all()
        .build()?;
    let reader_threads = Readers::threads()?;
    let readers = reader_threads.handle().clone();
    let result = runtime.block_on(run(config, identity, secrets, capacity, http, readers));
    reader_threads.shutdown_background();
    // A file system that hangs must not keep the master from stopping.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result
}

async fn run(
    config: MasterConfig,
    identity: Identity,
    secrets: Arc<Secrets>,
    capacity: Capacity,
    http: Option<Server>,
    reader_threads: Handle,
) -> Result<(), MasterError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let key = identity.fingerprint();
    let listener =
        listen(config.listen).map_err(|error| MasterError::Listen(config.listen, error))?;
    let address = listener.local_addr()?;

    let (inputs, inbox) = mpsc::channel(MAX_INPUTS);
    let database = config.database.as_ref().map(|it| Database::new(it, config.lost_after));
    let database = database.transpose()?;
    let parcels: Box<dyn ParcelStore> = match &database {
        Some(database) => {
            let engine = inputs.clone();
            // If the queue is full, a cycle is coming anyway, and it will read the commit.
            tokio::spawn(
                database.clone().listen(move || drop(engine.try_send(Input::PeerCommitted))),
            );
            Box::new(ParcelTables::new(database, Handle::current()))
        }
        None => Box::new(Folder::of(&config.base.data_dir)),
    };
    let (waker, waker_task) = outbox::Waker::new();
    tokio::spawn(waker_task);
    let secrets_key = secrets.key.clone();
    let context = Context::new(Setup {
        platform: Arc::new(RealPlatform { config: config.clone(), database, key, secrets_key }),
        config,
        name: name(address)?,
        port: address.port(),
        http_url: http.as_ref().map(Server::url).unwrap_or_default(),
        key,
        receipt_key: identity.derive_secret("receipts"),
        secrets,
        parcels,
        capacity,
        waker,
    });
    let backend = Arc::new(backend(&context, inputs.clone(), reader_threads));
    let port = MinionPort::new(
        Acceptor::new(&identity)?,
        backend.clone(),
        context.config.lost_after,
        context.keys_changed.subscribe(),
        capacity,
    );
    let run_dir = context.config.base.run_dir.clone();
    let hub = context.hub.clone();
    let gateway = Gateway {
        backend: backend.clone(),
        hub: hub.clone(),
        token_index: context.token_index.subscribe(),
        metrics: context.metrics.clone(),
    };
    let engine = tokio::task::block_in_place(|| Engine::open(context))?;

    // The control socket comes last: once it answers, the master is ready.
    let control_mode = if backend.access.has_guests() { 0o666 } else { 0o600 };
    if let Some(server) = http {
        tracing::info!(url = server.url(), "serving the HTTP API and the dashboard");
        let registry = gateway.metrics.registry.clone();
        server.start(Arc::new(gateway), registry, capacity.unlinked())?;
    }
    tokio::spawn(net::serve_minions(listener, port));
    tokio::spawn(net::serve_events(
        LocalSocket::bind(&run_dir, sockets::EVENTS, 0o600)?,
        hub,
        backend.clone(),
    ));
    tokio::spawn(net::serve_control(
        LocalSocket::bind(&run_dir, sockets::CONTROL, control_mode)?,
        backend,
    ));

    let (done, mut engine_done) = oneshot::channel();
    let engine_runtime = Builder::new_current_thread().enable_time().build()?;
    std::thread::Builder::new().name("brine-engine".into()).spawn(move || {
        engine.run(inbox, &engine_runtime);
        done.send(())
    })?;
    tracing::info!(version = VERSION, %address, fingerprint = %key, max_links = capacity.links(), "listening");
    notify::ready();
    if let Some(period) = notify::watchdog_period() {
        tokio::spawn(feed_watchdog(period, inputs.clone()));
    }

    tokio::select! {
        _ = &mut engine_done => return Err(MasterError::Crashed),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let _ = inputs.send(Input::Stop).await;
    engine_done.await.map_err(|_| MasterError::Crashed)?;
    tracing::info!("stopped; any runs go on");
    Ok(())
}

fn backend(context: &Context, engine: mpsc::Sender<Input>, reader_threads: Handle) -> Backend {
    let config = &context.config;
    let store_status = context.store_status.subscribe();
    Backend {
        engine,
        readers: Readers::new(reader_threads, store_status, context.secrets.clone()),
        followers: context.followers.clone(),
        backups: context.backups.clone(),
        access: Access::new(config.publisher_acl.clone()),
        roots: Roots::new(config.base.file_roots.clone()).ignoring({
            let ignore = config.base.file_ignore.clone();
            move |path| ignore.matches(path)
        }),
        parcels: context.parcels.clone(),
        pillars: Pillars::new(config),
        nodegroups: config.nodegroups.clone(),
        matchers: Default::default(),
        mine: Default::default(),
        fleet_scans: FairSemaphore::new(MAX_INPUTS, SCANS_PER_CALLER),
        file_threads: Semaphore::new(FILE_THREADS / 2),
    }
}

/// Tells systemd's watchdog that the master is alive, for as long as the engine answers. An answer
/// that the store is full counts too.
async fn feed_watchdog(period: Duration, engine: mpsc::Sender<Input>) {
    loop {
        let (reply, answer) = oneshot::channel();
        let request = Request {
            caller: Caller::operator(""),
            body: v1::request::Body::GetInfo(v1::GetInfo {}),
            prepared: Default::default(),
            reply,
        };
        let _ = engine.send(Input::Request(Box::new(request))).await;
        let _ = answer.await;
        notify::alive();
        tokio::time::sleep(period).await;
    }
}

fn name(address: SocketAddr) -> io::Result<String> {
    match address.ip().is_unspecified() {
        true => Ok(format!("{}:{}", brine_sys::host::name()?, address.port())),
        false => Ok(address.to_string()),
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}
