//! How DataFusion is set up: no files, no catalog of its own, and one memory budget.

use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::ExprPlanner;
use datafusion::prelude::SessionConfig;
use tailwater_model::Result;

use super::bounded::bounded;
use super::budget::Budget;
use super::{BATCH_ROWS, TIME_ZONE};
use crate::EngineOptions;
use crate::error::from_datafusion;
use crate::json::{Function, Syntax};
use crate::numeric::{Checked, Operands, widened};

/// About what one spill file takes while it is merged. With no bound on how many are merged at once, the first
/// stream to merge takes the memory that the others need.
const BYTES_PER_MERGED_FILE: usize = 32 << 20;

/// Removes what earlier runs spilled, and returns a maker of builders that share it and the memory budget.
pub(super) fn builder(options: &EngineOptions, threads: usize) -> Result<impl Fn() -> SessionStateBuilder> {
    std::fs::create_dir_all(&options.spill_dir)?;
    for entry in options.spill_dir.read_dir()? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("datafusion-") {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(Budget::new(options.memory_bytes)))
        .with_max_spill_merge_fan_in((options.memory_bytes / threads / BYTES_PER_MERGED_FILE).clamp(2, 16))
        .with_temp_file_path(&options.spill_dir)
        .build_arc()
        .map_err(from_datafusion)?;

    let mut config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_batch_size(BATCH_ROWS)
        .with_create_default_catalog_and_schema(false);
    let settings = config.options_mut();
    settings.sql_parser.map_string_types_to_utf8view = false;
    // As in Postgres, the order of a view or subquery stands where nothing above it has another.
    settings.sql_parser.enable_subquery_sort_elimination = false;
    settings.execution.time_zone = Some(TIME_ZONE.to_owned());
    let reserve = &mut settings.execution.sort_spill_reservation_bytes;
    *reserve = (*reserve).min(options.memory_bytes / threads / 8);

    // Paths reach the scan through `narrow_scans`.
    settings.optimizer.enable_leaf_expression_pushdown = false;
    // A scan comes in parallel already, and takes no filters that are made while the query runs.
    settings.optimizer.enable_round_robin_repartition = false;
    settings.optimizer.enable_dynamic_filter_pushdown = false;
    settings.optimizer.enable_join_dynamic_filter_pushdown = false;
    settings.optimizer.enable_topk_dynamic_filter_pushdown = false;
    settings.optimizer.enable_aggregate_dynamic_filter_pushdown = false;

    Ok(move || {
        let ours: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(Syntax), Arc::new(Operands)];
        let builder = SessionStateBuilder::new()
            .with_config(config.clone())
            .with_runtime_env(Arc::clone(&runtime))
            .with_default_features()
            .with_expr_planners([ours, SessionStateDefaults::default_expr_planners()].concat());
        configure(builder)
    })
}

/// Adds our functions, which a plan from another node may call too.
pub(crate) fn configure(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let functions = builder.scalar_functions().get_or_insert_default();
    *functions =
        functions.drain(..).map(bounded).chain(Function::definitions()).chain(Checked::definitions()).collect();
    let summaries = builder.aggregate_functions().get_or_insert_default();
    *summaries = summaries.drain(..).map(widened).collect();
    builder
}
