//! What is downloaded again, and what is not.

use super::*;

#[test]
fn the_cache_saves_downloads_and_is_never_needed() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    repository.publish(&t.cm_chart(), "1.0.0");
    let newest = json!({"chart": "cm", "repository": repository.url});
    let exact = with(&newest, json!({"chart_version": "1.0.0"}));
    let fetched = |fields| paths(repository.requests_during(|| plan(&t, Helm::V3, fields).ok()));
    let all = ["/index.yaml", "/cm-1.0.0.tgz"];

    assert_eq!(fetched(&newest), all);
    assert_eq!(fetched(&newest), ["/index.yaml"]);
    assert_eq!(fetched(&exact), [""; 0]);

    let cache = t.cache().join("tillerman/charts-v1");
    for (path, content) in files_under(&cache) {
        t.write(cache.join(path), &content[..content.len() / 2]);
    }
    assert_eq!(fetched(&exact), all);

    let no_folder = t.write("a-file", "");
    let call = plan_call(&t, Helm::V3, &exact).env("TILLERMAN_CACHE", no_folder);
    assert_eq!(paths(repository.requests_during(|| call.run().ok())), all);

    empty_the_cache(&t);
    let archive = repository.folder.join("cm-1.0.0.tgz");
    let good = std::fs::read(&archive).unwrap();
    t.write(&archive, "<html>Sign in</html>");
    plan(&t, Helm::V3, &exact)
        .fails()
        .says("not a chart archive");
    t.write(&archive, good);
    assert_eq!(fetched(&exact), all);
}

#[test]
fn an_index_is_fetched_once_for_all_its_charts() {
    let t = Sandbox::new();
    let repository = t.repository(None);
    let dependencies = ["a", "b", "c", "d", "e"].map(|name| {
        repository.publish(&t.chart(name, &[]), "1.0.0");
        json!({"name": name, "version": "^1", "repository": repository.url})
    });
    let requirements = json!({"dependencies": dependencies}).to_string();
    let chart = json!({"chart": t.chart("app", &[("requirements.yaml", &requirements)])});
    let fetched = paths(repository.requests_during(|| plan(&t, Helm::V3, &chart).ok()));
    assert_eq!(fetched.len(), 6);
    assert_eq!(
        fetched.iter().filter(|path| *path == "/index.yaml").count(),
        1
    );
}
