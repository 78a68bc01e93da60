//! The state of any method, in a form that can be serialised.

use serde::{Deserialize, Serialize};

use super::batch_gradient::BatchGradient;
use super::batch_newton::BatchNewton;
use super::few_rounds::FewRounds;

use super::gradient_descent::GradientDescent;
use super::lbfgs::Lbfgs;
use super::newton::Newton;
use super::newton_cg::NewtonCg;
use super::proximal_lbfgs::ProximalLbfgs;
use super::quasi_newton::QuasiNewton;
use super::trust_region::TrustRegion;
use super::{Method, Problem, SolverConfig, SolverName, StartingPoint};

macro_rules! define_any_method {
    ($($name:ident,)*) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        pub enum AnyMethod {
            $($name($name),)*
            /// A method that borrows the rows, before and after [`super::Solver::run`] creates it.
            #[default]
            PendingRowAccess,
            RowAccess,
        }

        impl AnyMethod {
            pub fn as_method(&self) -> &dyn Method {
                match self {
                    $(Self::$name(method) => method,)*
                    _ => unreachable!("the method is not stored here"),
                }
            }

            pub fn as_method_mut(&mut self) -> &mut dyn Method {
                match self {
                    $(Self::$name(method) => method,)*
                    _ => unreachable!("the method is not stored here"),
                }
            }
        }
    };
}

define_any_method! {
    GradientDescent,  BatchGradient,
    Newton, BatchNewton, NewtonCg, TrustRegion,
    QuasiNewton, Lbfgs, ProximalLbfgs, FewRounds,
}

impl AnyMethod {
    /// `name` is resolved.
    pub fn new(
        name: SolverName,
        problem: &Problem,
        config: &SolverConfig,
        start: &StartingPoint,
    ) -> Self {
        use SolverName as Name;
        match name {
            Name::Gd => Self::GradientDescent(GradientDescent::new(config.fixed_step)),
            Name::BatchGd => {
                Self::BatchGradient(BatchGradient::new(problem, config.batch_fraction))
            }
            Name::Newton => Self::Newton(Newton::new(config.access)),
            Name::BatchNewton => Self::BatchNewton(BatchNewton::new(problem, config, start)),
            Name::Auto | Name::NewtonCg => Self::NewtonCg(NewtonCg::default()),
            Name::TrustRegion => Self::TrustRegion(TrustRegion::default()),
            Name::Dfp | Name::Bfgs => Self::QuasiNewton(QuasiNewton::new(name)),
            Name::Lbfgs if problem.lasso > 0.0 => {
                Self::ProximalLbfgs(ProximalLbfgs::new(config.access))
            }
            Name::Lbfgs => Self::Lbfgs(Lbfgs::default()),
            Name::FewRounds => Self::FewRounds(FewRounds::new(start)),
            Name::Coordinate | Name::Dual => Self::PendingRowAccess,
        }
    }
}
