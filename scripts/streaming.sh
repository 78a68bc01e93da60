# shellcheck shell=bash
# What the shell loops need to run jobs on Hadoop and read their output, whatever a site's defaults.

# Arguments: those of `hadoop jar streaming.jar`. Other values of these properties compress the
# output, or drop or alter records without failing the job.
run_streaming_job() {
    local property options=()
    for property in mapreduce.output.fileoutputformat.compress=false \
        mapreduce.fileoutputcommitter.marksuccessfuljobs=true \
        mapreduce.{map,reduce}.failures.maxpercent=0 \
        mapreduce.map.skip.maxrecords=0 mapreduce.reduce.skip.maxgroups=0 \
        mapreduce.input.linerecordreader.line.maxlength=2147483647 \
        mapreduce.output.textoutputformat.separator=$'\t' \
        stream.{map,reduce}.{input,output}=text \
        stream.{map,reduce}.{input,output}.field.separator=$'\t' \
        stream.num.{map,reduce}.output.key.fields=1 stream.map.input.ignoreKey=true \
        stream.joindelay.milli=0 stream.non.zero.exit.is.failure=true; do
        options+=(-D "$property")
    done
    hadoop jar "$HADOOP_STREAMING_JAR" "${options[@]}" "$@" >&2
}

# Prints the files that match a glob. They go through a local file, because the JVM prints warnings
# on standard output.
print_hadoop_files() (
    directory=$(mktemp -d)
    trap 'rm -rf "$directory"' EXIT
    hadoop fs -getmerge "$1" "$directory/merged" >&2 && cat "$directory/merged"
)

# Prints a job's output. A compressed part has a suffix, so it fails the glob instead of being printed.
print_hadoop_parts() {
    print_hadoop_files "$1/part-{?????,??????}"
}

list_hadoop_files() {
    hadoop fs -ls "$1" | sed -n '/^[-d][-rwxtT]\{9\}/p'
}
