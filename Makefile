OPERON := target/debug/operon
BUILTINS := dotnetapp template
GUESTS := puppet wasi-user
WORKSPACES := . plugins tests/guests

.PHONY: demo test chaos lint builtins check-builtins operon guests

## A narrated tour on a throwaway local cluster.
demo: operon
	scripts/demo.sh $(OPERON)

## Unit tests, and scenarios against a real control plane.
test: guests
	cargo test --locked --manifest-path plugins/Cargo.toml
	PATH="$$(scripts/test-tools.sh):$$PATH" cargo test --locked --workspace

## The chaos scenario, for longer. CHAOS_SEED repeats a run.
chaos: guests
	CHAOS_SECONDS=$${CHAOS_SECONDS:-900} CHAOS_SEED=$${CHAOS_SEED:-$$(date +%s)} \
		cargo test --locked --workspace --test scenarios chaos -- --nocapture

lint:
	for dir in $(WORKSPACES); do \
		cargo fmt --manifest-path $$dir/Cargo.toml --all --check && \
		cargo clippy --manifest-path $$dir/Cargo.toml --locked --workspace --all-targets -- -D warnings || exit 1; \
	done
	"$$(scripts/tools.sh shellcheck shellcheck)/shellcheck" .ci/run scripts/*.sh

## Rebuilds the components that the binary embeds.
builtins: operon
	for name in $(BUILTINS); do scripts/build-plugin.sh $(OPERON) plugins/$$name plugins/builtin/$$name.wasm || exit 1; done

check-builtins: operon
	for name in $(BUILTINS); do \
		scripts/build-plugin.sh $(OPERON) plugins/$$name target/$$name.wasm || exit 1; \
		cmp target/$$name.wasm plugins/builtin/$$name.wasm || { echo "$$name is stale: run make builtins"; exit 1; }; \
	done

# With the tests' features, so that the demo and the tests share one build.
operon:
	cargo build --locked --workspace --bins --test scenarios

guests: operon
	mkdir -p target/guests
	for name in $(GUESTS); do scripts/build-plugin.sh $(OPERON) tests/guests/$$name target/guests/$$name.wasm || exit 1; done
