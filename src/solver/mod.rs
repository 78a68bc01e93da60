//! Solvers ask for evaluations and are told them. They never read rows, and can be serialised between
//! rounds. The two kinds of coordinate descent are the exception: they sweep over rows in memory.

mod any_method;
mod batch_gradient;
mod batch_newton;
mod certificate;
mod choice;
mod columns;
mod conjugate_gradient;
mod continuation;
mod coordinate;
mod correction;
mod coupled_preconditioner;
mod dual;
mod step_grid;

mod convergence_estimator;
mod few_rounds;

mod gradient_descent;
mod lasso;
mod lbfgs;
mod lbfgs_memory;
mod line_search;
pub mod local;
mod method;
mod momentum;
mod newton;
mod newton_cg;
mod newton_step;
mod newton_system;
mod preconditioner;
mod problem;
mod proximal_lbfgs;
mod quasi_newton;
mod request;
mod row_products;
mod separation;
mod stall;
mod supervisor;
#[cfg(test)]
mod tests;
mod trust_region;
mod warm_up;

pub use choice::{DataAccess, SolverConfig, SolverName};
pub use line_search::{Iterate, StartingPoint};
use line_search::{LineSearch, LineSearchResult};
use method::{Method, Round, SolverStatus};

pub use problem::{MAX_LEADING_BLOCK_SIZE, Problem, Shape};
pub use request::{Correction, Evaluation, IndexKind, Line, Request, Sample};
pub use supervisor::{Solver, TerminationReason};
