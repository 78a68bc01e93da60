//! The environment in which the `hadoop` command runs.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Variables with paths, or lists of them, that the command or its JVM resolves.
const PATH_VARIABLES: [&str; 14] = [
    "HADOOP_CLASSPATH",
    "HADOOP_COMMON_HOME",
    "HADOOP_CONF_DIR",
    "HADOOP_HDFS_HOME",
    "HADOOP_HOME",
    "HADOOP_LIBEXEC_DIR",
    "HADOOP_MAPRED_HOME",
    "HADOOP_TOKEN_FILE_LOCATION",
    "HADOOP_YARN_HOME",
    "JAVA_HOME",
    "KRB5CCNAME",
    "KRB5_CONFIG",
    "PATH",
    "YARN_CONF_DIR",
];

/// The JVM logs to standard output at any time, which would corrupt the files that are read from it.
const QUIET_JVM_OPTIONS: &str = "-XX:+IgnoreUnrecognizedVMOptions -XX:+DisplayVMOutputToStderr \
    -Xlog:disable -XX:-PrintGC -XX:-PrintGCDetails";

/// Progress and the reasons for failures are INFO messages, which a site's settings may hide or
/// send to standard output. No result depends on this configuration taking effect.
pub const LOGGING_CONFIGURATION: &str = "\
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
";

pub fn configure_jvm(command: &mut Command, logging_file: &Path, extra_jvm_options: &str) {
    // Jobs are submitted from another directory.
    for (name, value) in PATH_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))) {
        let absolute = env::join_paths(env::split_paths(&value).map(make_absolute));
        command.env(name, absolute.unwrap_or(value));
    }
    // Java decodes arguments and encodes listings by the locale.
    let variables = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter();
    let locale = variables.filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty());
    if !locale.is_some_and(|locale| locale.to_lowercase().replace('-', "").contains("utf8")) {
        command.env("LC_ALL", "C.UTF-8");
    }
    // The options are split at spaces.
    let logging_url = logging_file.to_string_lossy().replace('%', "%25").replace(' ', "%20");
    let options = format!("-Dlog4j.configuration=file:{logging_url} {extra_jvm_options}");
    command.env("HADOOP_CLIENT_OPTS", append_options("HADOOP_CLIENT_OPTS", &options));
    // The JVM reads this variable last, so it overrides hadoop-env.sh.
    command.env("_JAVA_OPTIONS", append_options("_JAVA_OPTIONS", QUIET_JVM_OPTIONS));
}

/// An entry that names no file, such as the `FILE` of `FILE:/tmp/krb5cc`, stays as it is.
fn make_absolute(entry: PathBuf) -> PathBuf {
    let is_relative_path = entry.is_relative() && (entry.exists() || entry.ends_with("*"));
    if is_relative_path { std::path::absolute(&entry).unwrap_or(entry) } else { entry }
}

fn append_options(variable: &str, options: &str) -> OsString {
    let mut value = env::var_os(variable).unwrap_or_default();
    value.push(format!(" {options}"));
    value
}
