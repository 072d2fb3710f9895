//! `load ADDRESS`: opens 50 HTTP connections a second until standard input ends, then prints how
//! many requests failed and how many were sent.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(5);

fn succeeds(address: SocketAddr) -> std::io::Result<bool> {
    let mut connection = TcpStream::connect_timeout(&address, TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer)?;
    Ok(answer.ends_with("\r\n\r\nok\n"))
}

fn main() {
    let address = std::env::args().nth(1).expect("usage: load ADDRESS").parse().unwrap();
    let input = thread::spawn(|| std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
    let mut requests = Vec::new();
    while !input.is_finished() {
        requests.push(thread::spawn(move || succeeds(address).unwrap_or(false)));
        thread::sleep(INTERVAL);
    }
    let outcomes: Vec<_> = requests.into_iter().map(|request| request.join().unwrap()).collect();
    println!("{} {}", outcomes.iter().filter(|succeeded| !**succeeded).count(), outcomes.len());
}
