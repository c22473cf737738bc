//! Logging for errors that repeat many times a second.

use std::fmt::Display;

/// Logs an error when it first appears, and again when it ends.
#[derive(Default)]
pub(super) struct Complaint(Option<String>);

impl Complaint {
    pub fn update(&mut self, error: Option<impl Display>) {
        let error = error.map(|error| error.to_string());
        if error != self.0 {
            match &error {
                Some(error) => tracing::warn!("{error}"),
                None => tracing::info!("working again"),
            }
            self.0 = error;
        }
    }
}
