//! Talks HTTP to a recorder on loopback.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::support::*;

/// Port 0 lets the kernel choose one that is free.
pub const LISTEN: [&str; 2] = ["--listen", "127.0.0.1:0"];

pub struct Client(pub SocketAddr);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// Each sample's value, by its name and labels, without `gpulogd_`.
#[derive(Debug)]
pub struct Samples(pub BTreeMap<String, f64>);

impl Client {
    /// For the address that the recorder announced last.
    #[track_caller]
    pub fn of(recorder: &Running) -> Self {
        let stderr = recorder.wait_for_stderr("/metrics\n");
        let (_, rest) = stderr.rsplit_once("serving http://").unwrap();
        Self(rest.split_once('/').unwrap().0.parse().unwrap())
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.0)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        stream.set_write_timeout(Some(Duration::from_secs(60)))?;
        Ok(stream)
    }

    pub fn send(&self, request: &[u8]) -> io::Result<Reply> {
        let (mut stream, mut reply) = (self.connect()?, String::new());
        stream.write_all(request)?;
        stream.read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap()
    }

    #[track_caller]
    pub fn scrape(&self) -> Samples {
        let reply = self.get("/metrics");
        assert_eq!(reply.status, 200, "{reply:?}");
        let mut samples = BTreeMap::new();
        for line in reply.body.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.strip_prefix("gpulogd_").unwrap().rsplit_once(' ').unwrap();
            let twin = samples.insert(series.to_owned(), value.parse().unwrap());
            assert_eq!(twin, None, "{series} is there twice");
        }
        Samples(samples)
    }

    #[track_caller]
    pub fn scrape_until(&self, what: &str, holds: impl Fn(&Samples) -> bool) -> Samples {
        wait_or_explain(what, || Some(self.scrape()).filter(&holds), || self.get("/metrics").body)
    }

    #[track_caller]
    pub fn wait_for_health(&self, status: u16) -> String {
        let reply = || Some(self.get("/healthz")).filter(|reply| reply.status == status);
        wait_for(&format!("/healthz to answer {status}"), reply).body
    }
}

impl Samples {
    /// The first sample of `name` whose labels contain `label`.
    pub fn find(&self, name: &str, label: &str) -> Option<f64> {
        let is_wanted =
            |series: &str| series.split('{').next() == Some(name) && series.contains(label);
        self.0.iter().find(|(series, _)| is_wanted(series)).map(|(_, value)| *value)
    }

    pub fn of_gpu(&self, index: usize, name: &str) -> Option<f64> {
        self.find(&format!("gpu_{name}"), &format!("gpu_index=\"{index}\""))
    }

    #[track_caller]
    pub fn own(&self, name: &str) -> f64 {
        self.0[name]
    }
}
