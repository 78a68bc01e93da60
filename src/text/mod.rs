//! Text normalisation and tokenisation.
//! Both take bytes, since logs hold lines that are not valid UTF-8.

mod folding;
mod words;

pub use folding::Folding;
pub use words::for_each_word;
