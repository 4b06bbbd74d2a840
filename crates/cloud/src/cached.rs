//! Keeps a credential until shortly before it ends, so that a long apply outlives it.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use crate::Result;

const MARGIN: Duration = Duration::from_secs(300);

pub(crate) trait Expiring: Clone {
    fn expiry(&self) -> Option<SystemTime>;
}

/// The value, and when to renew it.
pub(crate) struct Cached<T>(Mutex<Option<(T, Option<SystemTime>)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Expiring> Cached<T> {
    pub(crate) async fn get(&self, renew: impl Future<Output = Result<T>>) -> Result<T> {
        let mut slot = self.0.lock().await;
        let is_ahead = |time: Option<SystemTime>| time.is_none_or(|time| SystemTime::now() < time);
        if let Some((value, _)) = slot.as_ref().filter(|(_, renewal)| is_ahead(*renewal)) {
            return Ok(value.clone());
        }
        match renew.await {
            Ok(value) => {
                let life =
                    |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
                let renewal = value.expiry().map(|end| end - MARGIN.min(life(end) / 2));
                Ok(slot.insert((value, renewal)).0.clone())
            }
            Err(error) => match &*slot {
                Some((old, _)) if is_ahead(old.expiry()) => Ok(old.clone()),
                // A source that has served once is worth asking again: a run's result is at stake.
                Some(_) => Err(error.transient()),
                None => Err(error),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    impl Expiring for (u8, SystemTime) {
        fn expiry(&self) -> Option<SystemTime> {
            Some(self.1)
        }
    }

    #[tokio::test]
    async fn only_what_is_ending_is_renewed_and_it_serves_while_renewal_fails() {
        let (now, cached) = (SystemTime::now(), Cached::default());
        let get = async |next| cached.get(async { next }).await.map(|(number, _)| number).ok();
        assert_eq!(get(Ok((1, now))).await, Some(1));
        assert_eq!(get(Err(Error::new("down"))).await, None);
        assert_eq!(get(Ok((2, now + MARGIN))).await, Some(2));
        assert_eq!(get(Ok((3, now + MARGIN))).await, Some(2));
        cached.0.lock().await.as_mut().unwrap().1 = Some(now);
        assert_eq!(get(Err(Error::new("down"))).await, Some(2));
        assert_eq!(get(Ok((4, now + MARGIN))).await, Some(4));
    }

    #[tokio::test]
    async fn a_failed_renewal_may_pass_and_a_first_failure_is_as_it_is() {
        let cached = Cached::default();
        let fail = async || cached.get(async { Err(Error::new("down")) }).await.unwrap_err();
        assert!(!fail().await.is_transient());
        cached.get(async { Ok((1, SystemTime::now())) }).await.unwrap();
        assert!(fail().await.is_transient());
    }
}
