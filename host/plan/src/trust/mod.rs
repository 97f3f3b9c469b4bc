//! A job asks and the user grants. No job is planned while it asks for more than it was granted.

mod access;
mod grant;
mod reach;

use std::io;

pub use access::Access;
use grant::GrantFile;
pub use reach::Reach;
use warpline_config::JobOrigin;
use warpline_core::Problem;

use crate::{Job, JobError};

impl Job {
    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    /// Grants all that the job asks for, to this `Job` alone.
    pub fn trust(&mut self) {
        self.is_trusted = true;
    }

    /// Whether it asks for something that neither [`Job::trust`] nor a recorded grant covers.
    pub fn needs_consent(&self) -> bool {
        if self.is_trusted || self.reach.asked().next().is_none() {
            return false;
        }
        let granted = self
            .grant_file()
            .map(|file| file.read())
            .unwrap_or_default();
        self.reach.asked().any(|access| !granted.contains(access))
    }

    /// Grants all that the job asks for to later runs of the same file or address.
    pub fn record_trust(&self) -> Result<(), JobError> {
        let name = match &self.origin {
            JobOrigin::File(path) => path.display().to_string(),
            _ => self.document.name().into(),
        };
        self.change_grant(|file| file.write(name, self.reach.asked().cloned().collect()))
    }

    /// Withdraws the recorded grant, and says whether there was one.
    pub fn revoke_trust(&self) -> Result<bool, JobError> {
        self.change_grant(GrantFile::remove)
    }

    /// Refuses a job that [needs consent](Self::needs_consent), with the list of what it asks for.
    pub fn check_consent(&self) -> Result<(), JobError> {
        if !self.needs_consent() {
            return Ok(());
        }
        let asked = self.reach.asked().map(|access| format!("\n{access}"));
        let cause = format!("the job needs your consent to{}", String::from_iter(asked));
        let problem = Problem::new(cause).fix(match self.origin {
            JobOrigin::Unnamed => "if you allow all that, add `--trust`, or call `Job::trust`",
            _ => "if you allow all that, add `--trust`, or record it with `warpline trust JOB`",
        });
        Err(JobError::new(self.document.name(), problem))
    }

    fn grant_file(&self) -> Option<GrantFile> {
        match &self.origin {
            JobOrigin::File(path) => GrantFile::of(path.as_os_str().as_encoded_bytes()),
            JobOrigin::Address(url) => GrantFile::of(url.as_str().as_bytes()),
            JobOrigin::Unnamed => None,
        }
    }

    fn change_grant<T>(
        &self,
        change: impl FnOnce(&GrantFile) -> io::Result<T>,
    ) -> Result<T, JobError> {
        let refused = |cause: String| {
            let problem = Problem::new(cause).fix("give `--trust` to each run");
            JobError::new(self.document.name(), problem)
        };
        let file = self.grant_file().ok_or_else(|| {
            refused("a grant needs a home folder, and a job with a path or an address".into())
        })?;
        change(&file)
            .map_err(|error| refused(format!("cannot change {}: {error}", file.0.display())))
    }
}
