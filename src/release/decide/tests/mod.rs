mod apply;
mod approval;
mod drift;
mod remedy;
mod removal;
mod world;
