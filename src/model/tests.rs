//! Margins against arithmetic by hand, and the model's two file formats.

use super::*;
use crate::encoding::document::Document;
use crate::io::Rows;
use crate::io::rows::RowMetadata;

/// An id that is hashed, and not an index into an array.
const LARGE_ID: u64 = 1 << 40;

fn create_linear(intercept: Option<f64>, weights: &[(u64, f64)]) -> Predictor {
    Predictor::Linear(Linear { intercept, weights: weights.into() })
}

fn create_model(loss: Loss, labels: Labels, predictor: Predictor) -> Model {
    Model { loss, labels, training: serde_json::Value::Null, input: RowFormat::Libsvm, predictor }
}

/// For three rows, of which the second has the offset 10 and the third has no features.
fn compute_margins(predictor: &Predictor) -> Vec<f64> {
    let mut rows = Rows::default();
    let features: [&[_]; 3] = [&[(1, 2.0), (3, -1.0), (7, 5.0)], &[(3, 4.0), (LARGE_ID, 0.5)], &[]];
    for (features, offset) in features.into_iter().zip([0.0, 10.0, 0.0]) {
        features.iter().for_each(|&(id, value)| rows.push_feature(id, value));
        rows.end_row(RowMetadata { label: 0.0, weight: 1.0, offset, line: 0 });
    }
    let mut margins = vec![f64::NAN; 5];
    predictor.create_scorer()(&rows, &mut margins);
    margins
}

fn write_liblinear(model: &Model) -> anyhow::Result<String> {
    let mut text = Vec::new();
    liblinear::write_model(model, &mut text)?;
    Ok(String::from_utf8(text)?)
}

#[test]
fn a_linear_margin_is_the_dot_product_plus_the_intercept_and_the_offset() {
    let linear = create_linear(Some(0.5), &[(1, 3.0), (3, 0.25), (LARGE_ID, -8.0)]);
    assert_eq!(compute_margins(&linear), [0.5 + 6.0 - 0.25, 0.5 + 10.0 + 1.0 - 4.0, 0.5]);
}

#[test]
fn a_blend_averages_margins_and_counts_the_offset_once() {
    let blend = Predictor::Blend(vec![
        BlendMember { weight: 0.25, predictor: create_linear(Some(4.0), &[(1, 2.0)]) },
        BlendMember { weight: 0.75, predictor: create_linear(None, &[(3, 4.0)]) },
    ]);
    assert_eq!(compute_margins(&blend), [0.25 * 8.0 - 0.75 * 4.0, 10.0 + 1.0 + 12.0, 1.0]);
    let json = serde_json::to_value(&blend).unwrap();
    assert_eq!(json["blend"][1]["share"], 0.75);
}

#[test]
fn liblinear_text_round_trips_for_every_loss() {
    let mut random = fastrand::Rng::with_seed(1);
    let classes = Labels::Classes { negative: -1.0, positive: 2.0 };
    for (loss, labels, intercept) in [
        (Loss::Logistic, classes, Some(0.1)),
        (Loss::SquaredHinge, classes, None),
        (Loss::Hinge, classes, Some(-3e-20)),
        (Loss::Squared, Labels::Numbers, Some(7.0)),
    ] {
        let weights = [1, 2, 9, 40].map(|id| (id, random.f64() - 0.5));
        let model = create_model(loss, labels, create_linear(intercept, &weights));
        let decoded = Model::decode(write_liblinear(&model).unwrap().as_bytes()).unwrap();
        let linear = decoded.predictor.find_linear().unwrap();
        assert_eq!((decoded.loss, decoded.labels), (loss, labels));
        assert_eq!((linear.intercept, &linear.weights[..]), (intercept, &weights[..]));
    }
}

#[test]
fn liblinear_weights_are_negated_if_the_smaller_label_is_first() {
    let text =
        "solver_type L1R_LR\nnr_class 2\nlabel 0 1\nnr_feature 3\nbias 2\nw\n0.5 \n0 \n-1 \n3 \n";
    let expected =
        "solver_type L2R_LR\nnr_class 2\nlabel 1 0\nnr_feature 3\nbias 1\nw\n-0.5 \n0 \n1 \n-6 \n";
    assert_eq!(write_liblinear(&Model::decode(text.as_bytes()).unwrap()).unwrap(), expected);
}

#[test]
fn liblinear_text_refuses_a_fractional_label() {
    let labels = Labels::Classes { negative: 0.5, positive: 1.0 };
    let model = create_model(Loss::Logistic, labels, create_linear(None, &[(1, 1.0)]));
    assert!(write_liblinear(&model).unwrap_err().to_string().contains("integer labels, not 0.5"));
}

#[test]
fn a_newer_format_version_is_refused() {
    let model = create_model(Loss::Squared, Labels::Numbers, create_linear(None, &[(1, 3.0)]));
    let decode = |version: u32| {
        let json =
            serde_json::json!({ "format": "shardfit-model", "version": version, "content": model });
        Model::decode(json.to_string().as_bytes())
    };
    assert_eq!(compute_margins(&decode(1).unwrap().predictor), [6.0, 10.0, 0.0]);
    let error = decode(Model::VERSION + 1).err().unwrap().to_string();
    assert!(error.contains("newer shardfit") && error.contains("version 2"), "{error}");
}
