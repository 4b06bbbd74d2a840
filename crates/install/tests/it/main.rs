mod cli_config;
mod folder;
mod lock_file;
mod modules;
mod peers;
mod providers;
