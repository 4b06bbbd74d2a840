mod bodies;
mod expressions;
mod format;
mod limits;
mod print;
mod properties;
