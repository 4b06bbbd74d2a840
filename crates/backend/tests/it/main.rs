mod codec;
mod journal;
mod lock;
mod plan_file;
mod storage;
mod support;
