mod bodies;
mod cases;
mod expressions;
mod format;
mod limits;
mod print;
mod properties;
