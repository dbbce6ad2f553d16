//! NetBird's rate limit: a bucket of calls that refills evenly.

use std::time::Instant;

pub struct Bucket {
    per_minute: f64,
    burst: f64,
    left: f64,
    filled: Instant,
}

impl Bucket {
    pub fn new(per_minute: u32, burst: u32) -> Self {
        Self {
            per_minute: per_minute.into(),
            burst: burst.into(),
            left: burst.into(),
            filled: Instant::now(),
        }
    }

    pub fn take(&mut self) -> bool {
        let minutes = std::mem::replace(&mut self.filled, Instant::now()).elapsed().as_secs_f64() / 60.0;
        self.left = self.burst.min(self.left + minutes * self.per_minute);
        let has_one = self.left >= 1.0;
        self.left -= f64::from(u8::from(has_one));
        has_one
    }
}
