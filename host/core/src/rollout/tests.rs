mod gate;
mod histories;
mod volume;
