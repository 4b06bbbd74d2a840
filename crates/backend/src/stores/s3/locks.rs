//! The lock file and the DynamoDB lock. With both, a run takes both, the file first.

use super::S3;
use super::table::Table;
use crate::LockInfo;
use crate::remote::{Lock, Replaces, StoreError, StoreResult};
use crate::stores::cloud::{
    condition, decode_lock, encode_lock, held_by, lock_moved, lock_vanished, not_unlocked,
};

#[derive(Clone, Copy)]
enum Place<'a> {
    File,
    Row(&'a Table),
}

impl S3 {
    pub(super) async fn take_locks(&self, key: &str, info: &LockInfo) -> StoreResult<Lock> {
        let text = encode_lock(&LockInfo { path: self.full_name(key), ..info.clone() });
        let places = self.places();
        for (index, place) in places.iter().enumerate() {
            let outcome = self.take(*place, key, &text, &info.id).await;
            if !matches!(outcome, Ok(Lock::Taken(_))) {
                for taken in &places[..index] {
                    self.release(*taken, key, &info.id).await?;
                }
                return outcome;
            }
        }
        Ok(if places.is_empty() { Lock::NotConfigured } else { Lock::Taken(info.id.clone()) })
    }

    /// Succeeds if the ID had either lock: a team that is moving from one to the other may hold just one.
    pub(super) async fn release_locks(&self, key: &str, id: &str) -> StoreResult<()> {
        let mut outcomes = Vec::new();
        for place in self.places().into_iter().rev() {
            outcomes.push(self.release(place, key, id).await);
        }
        if outcomes.is_empty() {
            return Err(StoreError::Conflict(
                "neither \"use_lockfile\" nor \"dynamodb_table\" is set, so there is no lock"
                    .to_owned(),
            ));
        }
        let found = outcomes.into_iter().collect::<StoreResult<Vec<_>>>()?;
        let mut ids = found.iter().flatten();
        if ids.clone().any(|found| found == id) {
            Ok(())
        } else {
            Err(not_unlocked(ids.next().map(String::as_str)))
        }
    }

    /// A lock that was only removed stops nothing, since the write is conditional too.
    pub(super) async fn check_lock(&self, key: &str, id: Option<&str>) -> StoreResult<()> {
        let (Some(id), Some(&place)) = (id, self.places().first()) else { return Ok(()) };
        match self.lock_text(place, key).await? {
            Some(text) if id_in(&text) != id => Err(lock_moved()),
            _ => Ok(()),
        }
    }

    fn places(&self) -> Vec<Place<'_>> {
        self.use_lockfile
            .then_some(Place::File)
            .into_iter()
            .chain(self.table.as_ref().map(Place::Row))
            .collect()
    }

    async fn take(&self, place: Place<'_>, key: &str, text: &str, id: &str) -> StoreResult<Lock> {
        let was_free = match place {
            Place::Row(table) => table.lock(&self.full_name(key), text).await?,
            Place::File => {
                let condition = condition(&Replaces::Nothing);
                match self
                    .put(&lock_file(key), text.to_owned().into(), &self.lock_tags, condition)
                    .await
                {
                    Err(error) if error.status() == Some(412) => false,
                    result => result.map(|()| true)?,
                }
            }
        };
        let holder =
            if was_free { Some(text.to_owned()) } else { self.lock_text(place, key).await? };
        Ok(match holder {
            // It may have been taken by an attempt whose answer was lost.
            Some(holder) if id_in(&holder) == id => Lock::Taken(id.to_owned()),
            Some(holder) => held_by(decode_lock(holder.as_bytes())),
            None => {
                return Err(lock_vanished());
            }
        })
    }

    /// Returns the ID that the lock had, and ends it if that is `id`.
    async fn release(&self, place: Place<'_>, key: &str, id: &str) -> StoreResult<Option<String>> {
        let Some(text) = self.lock_text(place, key).await? else { return Ok(None) };
        let found = id_in(&text);
        match place {
            _ if found != id => {}
            Place::File => self.bucket.delete(&lock_file(key)).await?,
            Place::Row(table) if table.unlock(&self.full_name(key), &text).await? => {}
            Place::Row(_) => return Ok(None),
        }
        Ok(Some(found))
    }

    async fn lock_text(&self, place: Place<'_>, key: &str) -> StoreResult<Option<String>> {
        Ok(match place {
            Place::Row(table) => table.lock_info(&self.full_name(key)).await?,
            Place::File => {
                let reply = self.bucket.get(&lock_file(key), &self.read_headers).await?;
                reply.map(|reply| String::from_utf8_lossy(&reply.body).into_owned())
            }
        })
    }
}

fn lock_file(key: &str) -> String {
    format!("{key}.tflock")
}

fn id_in(text: &str) -> String {
    decode_lock(text.as_bytes()).unwrap_or_default().id
}
