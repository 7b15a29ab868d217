"""A pipeline of TFX's standard components, as a baseline for `rankloom run`.

    python -m benchmarks.stock_tfx LOGS WORK

LOGS is a folder written by `benchmarks.synthetic_logs`. The features, split, network and single
epoch are those of the config beside it. The last line printed is the test AUC of each task.
"""

import os

# Read on import: TFX needs Keras 2, and no library should look for a cloud's metadata server.
os.environ.update(TF_USE_LEGACY_KERAS="1", NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")

import json
from pathlib import Path

import click
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
import tf_keras as keras
from tensorflow_model_analysis.proto import config_pb2
from tfx import v1 as tfx
from tfx_bsl.public import tfxio

IDS = ["user_id", "video_id", "author_id", "tab", "tag"]
NUMBERS = ["duration_ms", "hourmin"]
LABELS = {"click": "is_click", "long_view": "long_view"}
SPLITS = {"train": "train/*", "eval": "eval/8.csv", "test": "eval/9.csv"}
MIN_COUNT, BUCKETS, EMBEDDING_DIM, BATCH_SIZE = 5, 32, 16, 1024
MODULE = "benchmarks.stock_tfx"


def preprocessing_fn(raw):
    features = {label: raw[label] for label in LABELS.values()}
    for name in IDS:
        features[name] = tft.compute_and_apply_vocabulary(
            raw[name], frequency_threshold=MIN_COUNT, num_oov_buckets=1, vocab_filename=name
        )
    for name in NUMBERS:
        values = tf.cast(raw[name], tf.float32)
        features[name] = tft.scale_to_z_score(values)
        features[f"{name}_bucket"] = tft.bucketize(values, BUCKETS)
    return features


def shared_bottom(transform):
    sizes = {name: transform.vocabulary_size_by_name(name) + 1 for name in IDS}
    sizes |= {f"{name}_bucket": BUCKETS for name in NUMBERS}
    ids = {name: keras.Input([1], name=name, dtype=tf.int64) for name in sizes}
    numbers = {name: keras.Input([1], name=name) for name in NUMBERS}
    vectors = [
        keras.layers.Flatten()(keras.layers.Embedding(size, EMBEDDING_DIM)(ids[name]))
        for name, size in sizes.items()
    ]
    joined = keras.layers.concatenate([*vectors, *numbers.values()])
    bottom = keras.layers.Dense(128, "relu")(joined)
    outputs = {
        task: keras.layers.Dense(1, "sigmoid", name=task)(keras.layers.Dense(64, "relu")(bottom))
        for task in LABELS
    }
    return keras.Model(ids | numbers, outputs)


def run_fn(args):
    transform = tft.TFTransformOutput(args.transform_output)
    model = shared_bottom(transform)

    def inputs_of(features):
        return {name: features[name] for name in model.input}

    def batches(files, shuffle):
        options = tfxio.TensorFlowDatasetOptions(BATCH_SIZE, num_epochs=1, shuffle=shuffle)
        schema = transform.transformed_metadata.schema
        return (
            args.data_accessor.tf_dataset_factory(files, options, schema)
            .map(lambda row: (inputs_of(row), {task: row[key] for task, key in LABELS.items()}))
            .prefetch(tf.data.AUTOTUNE)
        )

    model.compile(keras.optimizers.legacy.Adam(0.003), "binary_crossentropy")
    model.fit(
        batches(args.train_files, shuffle=True),
        validation_data=batches(args.eval_files, shuffle=False),
        verbose=0,
    )
    model.transform = transform.transform_features_layer()
    spec = {name: transform.raw_feature_spec()[name] for name in IDS + NUMBERS}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples):
        return model(inputs_of(model.transform(tf.io.parse_example(examples, spec))))

    tf.saved_model.save(model, args.serving_model_dir, signatures={"serving_default": serve})


def eval_config():
    better_than_chance = tfma.MetricThreshold(
        value_threshold=tfma.GenericValueThreshold(lower_bound={"value": 0.5})
    )
    overall = config_pb2.PerSliceMetricThreshold(
        slicing_specs=[tfma.SlicingSpec()], threshold=better_than_chance
    )
    metrics = [
        tfma.MetricConfig(class_name="AUC", per_slice_thresholds=[overall]),
        tfma.MetricConfig(class_name="Calibration"),
    ]
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="serving_default", label_keys=LABELS)],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=["tab"])],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics, output_names=list(LABELS))],
    )


def components(logs, serving):
    splits = [tfx.proto.Input.Split(name=n, pattern=p) for n, p in SPLITS.items()]
    examples = tfx.components.CsvExampleGen(str(logs), tfx.proto.Input(splits=splits))
    rows = examples.outputs["examples"]
    # Rankloom takes TFDV's statistics once, on a sample, so this pipeline does no more.
    sample = tfdv.StatsOptions(sample_rate=0.1, desired_batch_size=BATCH_SIZE)
    statistics = tfx.components.StatisticsGen(
        rows, stats_options=sample, exclude_splits=["eval", "test"]
    )
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    # Naming the functions, not a module file, saves building and installing a wheel.
    transform = tfx.components.Transform(
        rows,
        schema.outputs["schema"],
        preprocessing_fn=f"{MODULE}.preprocessing_fn",
        splits_config=tfx.proto.SplitsConfig(analyze=["train"], transform=["train", "eval"]),
        disable_analyzer_cache=True,
        disable_statistics=True,
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn=f"{MODULE}.run_fn",
    )
    evaluator = tfx.components.Evaluator(
        rows, trainer.outputs["model"], eval_config=eval_config(), example_splits=["test"]
    )
    folder = tfx.proto.PushDestination.Filesystem(base_directory=str(serving))
    pusher = tfx.components.Pusher(
        trainer.outputs["model"],
        evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=folder),
    )
    return [examples, statistics, schema, transform, trainer, evaluator, pusher]


def aucs_by_task(work):
    (folder,) = work.glob("steps/Evaluator/evaluation/*")
    result = tfma.load_eval_result(str(folder))
    return {
        task: round(result.get_metrics_for_slice(output_name=task)["auc"]["doubleValue"], 4)
        for task in LABELS
    }


@click.command(help=__doc__)
@click.argument("logs", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("work", type=click.Path(resolve_path=True, path_type=Path))
@click.option("--workers", default=os.cpu_count(), help="Beam's worker processes.")
def main(logs, work, workers):
    # Beam's default runner would download Prism, and its default image would build an sdist.
    beam = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
    if workers > 1:
        beam += ["--direct_running_mode=multi_processing", f"--direct_num_workers={workers}"]
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{work}/metadata.db")
    pipeline = tfx.dsl.Pipeline(
        "stock",
        f"{work}/steps",
        metadata,
        components(logs, work / "serving"),
        beam_pipeline_args=beam,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    if not any(work.glob("serving/*/saved_model.pb")):
        raise SystemExit("No model was pushed.")
    print(json.dumps(aucs_by_task(work)))


if __name__ == "__main__":
    main()
