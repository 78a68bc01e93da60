//! End-to-end tests through the real programs. They share one binary, which links once.

mod count;
mod features;
mod hadoop;
mod inference;
mod liblinear;
mod libsvm;
mod loops;
mod made_up;
mod matrix;
mod matrix_inverse;
mod pipes;
mod properties;
mod public_data;
mod rank;
mod recovery;
mod report;
mod rounds;
mod running;
mod scoring;
mod stream;
mod stream_beside_hadoop;
mod support;
mod tables;
mod train;
mod trees;
