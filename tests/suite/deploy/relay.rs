//! An address that stays, as a load balancer's does, while the server behind it comes and goes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::servers::Server;

#[derive(Default)]
struct State {
    target: Option<String>,
    /// All that clients have sent.
    heard: Vec<u8>,
}

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Relay {
    /// It hangs up on clients until it has a server.
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || pass_on(client, &state));
            }
        });
        Self { url, state }
    }

    /// Where new connections go.
    pub fn lead_to(&self, server: Option<&Server>) {
        self.state.lock().unwrap().target = server.map(|it| it.address().to_owned());
    }

    /// How often clients have sent `text`.
    pub fn count(&self, text: &str) -> usize {
        memchr::memmem::find_iter(&self.state.lock().unwrap().heard, text).count()
    }
}

fn pass_on(mut client: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let Some(target) = state.lock().unwrap().target.clone() else { return Ok(()) };
    let mut server = TcpStream::connect(target)?;
    let mut answers = server.try_clone()?;
    let mut back = client.try_clone()?;
    thread::spawn(move || {
        let _ = io::copy(&mut answers, &mut back);
        back.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 4096];
    while let length @ 1.. = client.read(&mut buffer)? {
        state.lock().unwrap().heard.extend(&buffer[..length]);
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Write)
}
