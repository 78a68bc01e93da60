//! The `[train]` section of a spec, whose keys are the options of `driver train`.

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command};

use super::learn::LearnerArgs;
use super::train::{FitArgs, InferenceArg};
use crate::features::spec::{SpecFile, format_value, suggest_name};
use crate::os::console;

/// The options that say how to fit. The others say where, or have their own keys in a spec.
fn create_settings() -> Command {
    let groups = [FitArgs::augment_args, InferenceArg::augment_args, LearnerArgs::augment_args];
    groups.into_iter().fold(Command::new("train"), |command, augment| augment(command))
}

fn get_key(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

/// Returns clap's message on one line, if it refuses `value` for `arg`.
fn find_value_error(settings: &Command, arg: &Arg, value: &str) -> Option<String> {
    let prefix = if arg.get_long().is_some() { "--" } else { "-" };
    let words = ["train", &format!("{prefix}{}={value}", get_key(arg))];
    let error = settings.clone().try_get_matches_from(words).err()?;
    let message = error.to_string();
    let lines = message.lines().take_while(|line| !line.is_empty()).map(str::trim);
    matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation)
        .then(|| Vec::from_iter(lines).join(" ").trim_prefix("error: ").to_owned())
}

/// Parses the command line. A spec's settings become defaults, so the command line overrides them.
pub fn parse_arguments(mut driver: Command) -> Result<ArgMatches> {
    let matches = driver.clone().get_matches();
    let Some((name @ ("train" | "tune"), args)) = matches.subcommand() else { return Ok(matches) };
    let Some(file) = args.get_one::<SpecFile>("spec") else { return Ok(matches) };
    let settings = create_settings();
    for (span, value) in &file.parse()?.train {
        let (key, text) = (span.get_ref().as_str(), format_value(value));
        let Some(arg) = settings.get_arguments().find(|arg| get_key(arg) == key) else {
            let hint = suggest_name(key, settings.get_arguments().map(get_key));
            let message = format!("{key:?} is not a setting of `driver train`{hint}");
            return Err(file.locate_error(span, message));
        };
        if !arg.get_action().takes_values() {
            file.ensure(value.is_bool(), span, "expected true or false")?;
        } else if let Some(message) = find_value_error(&settings, arg, &text) {
            return Err(file.locate_error(span, message));
        }
        // `tune` searches for C itself, and fits only linear models.
        if name == "tune" && key == "learner" && text != "linear" {
            let message = "tune fits a linear model; only train uses this learner";
            console::print_warning(file.locate_error(span, message));
        }
        if (name, key) != ("tune", "c") {
            let default: &'static str = text.leak();
            let set_default =
                |arg: Arg| if get_key(&arg) == key { arg.default_value(default) } else { arg };
            driver = driver.mut_subcommand(name, |command| command.mut_args(set_default));
        }
    }
    Ok(driver.get_matches())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_the_keys_that_saved_specs_use() {
        let expected = "solver loss c no-penalty l1-ratio positive-weight negative-weight init \
            no-intercept tol max-rounds step batch no-inference learner trees leaves learning-rate \
            min-leaf leaf-penalty tree-share members row-share feature-share holdout patience seed \
            valid";
        assert_eq!(
            Vec::from_iter(create_settings().get_arguments().map(get_key)).join(" "),
            expected
        );
    }
}
