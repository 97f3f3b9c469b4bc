//! The calls that a standard library makes on `wasm32-wasip2`, and Python and JavaScript too.

use serde::Deserialize;
use warpline_sdk::{Value, json};
use wasip2::cli::{environment, stderr, stdout};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{DescriptorFlags, OpenFlags, PathFlags};
use wasip2::random::random;
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Everything that the guest is given without asking.
    Surroundings,
    Chance,
    SleepMilliseconds(u64),
    PrintForever,
    /// Explains itself on standard error, and traps.
    Abort(String),
    /// In the first folder.
    Read(String),
    Write(String),
}

impl Act {
    pub fn run(self) -> Value {
        let open = |path: &str, open, flags| {
            let (folder, _) = &preopens::get_directories()[0];
            folder.open_at(PathFlags::SYMLINK_FOLLOW, path, open, flags)
        };
        match self {
            Self::Surroundings => {
                let folders = preopens::get_directories().into_iter();
                json!({
                    "folders": folders.map(|(_, name)| name).collect::<Vec<_>>(),
                    "variables": environment::get_environment(),
                    "arguments": environment::get_arguments(),
                    "sockets": tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok()
                        || udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).is_ok(),
                })
            }
            Self::Chance => json!([
                random::get_random_u64(),
                wall_clock::now().seconds,
                monotonic_clock::now(),
            ]),
            Self::SleepMilliseconds(count) => {
                let start = monotonic_clock::now();
                monotonic_clock::subscribe_duration(count * 1_000_000).block();
                json!((monotonic_clock::now() - start) / 1_000_000)
            }
            Self::PrintForever => loop {
                let _ = stdout::get_stdout().blocking_write_and_flush(b"more");
            },
            Self::Abort(words) => {
                let _ = stderr::get_stderr().blocking_write_and_flush(words.as_bytes());
                std::process::abort()
            }
            Self::Read(path) => {
                let file = open(&path, OpenFlags::empty(), DescriptorFlags::READ);
                let content = file.and_then(|file| file.read(100, 0)).ok();
                json!(content.and_then(|(bytes, _)| String::from_utf8(bytes).ok()))
            }
            Self::Write(path) => {
                json!(open(&path, OpenFlags::CREATE, DescriptorFlags::WRITE).is_ok())
            }
        }
    }
}

pub fn leak_a_stream() {
    std::mem::forget(stdout::get_stdout());
}
