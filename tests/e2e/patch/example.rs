//! The guide's example, on stand-ins for the objects that a cloud's cluster comes with.

use super::*;

fn every_hack_is_applied_repaired_and_destroyed(t: &Sandbox) {
    let (class, group) = (t.name("gp2"), t.name("hacks.example.com"));
    let is_default = |word| json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": word}}});
    // A real default class would be given to the claims of other tests.
    let objects = [
        object(
            "storage.k8s.io/v1/StorageClass",
            &class,
            merged(&is_default("stand-in"), json!({"provisioner": "none"})),
        ),
        workload(
            "Deployment",
            "coredns",
            json!({"eks.amazonaws.com/compute-type": "ec2"}),
        ),
        workload("DaemonSet", "aws-node", json!({})),
        map("amazon-vpc-cni", "1"),
        object(
            "v1/Service",
            "metrics-server",
            json!({"spec": {"ports": [{"port": 443}]}}),
        ),
    ];
    t.create(json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    eventually("the default account", || {
        t.exists("serviceaccount", "default")
    });
    let snapshot = || {
        let names = format!(
            "get -ojson storageclass/{class} deployment/coredns daemonset/aws-node configmap/amazon-vpc-cni serviceaccount/default service/metrics-server"
        );
        let items = t.kubectl(names.split(' ')).json()["items"].take();
        let places = [
            "/0/metadata/annotations",
            "/1/spec/template/metadata/annotations",
            "/2/spec/template/spec/containers/0/env",
            "/3/data",
            "/4/imagePullSecrets",
            "/5/spec/type",
        ];
        places.map(|place| items.pointer(place).cloned().unwrap_or_default())
    };
    let before = snapshot();

    let terraform = t.terraform(Flavour::Terraform);
    terraform
        .copy_example("kubectl-hacks")
        .var("namespace", &t.namespace)
        .var("storage_class", &class)
        .var("group", &group);
    terraform
        .apply()
        .succeeds()
        .says("~ Service")
        .says("spec.type: ClusterIP -> NodePort");
    let patched = snapshot();
    assert!(
        before
            .iter()
            .zip(&patched)
            .all(|(before, after)| before != after),
        "{patched:?}"
    );
    assert_eq!(
        Vec::from_iter(patched[1].as_object().unwrap().keys()),
        ["settings"]
    );
    terraform.assert_empty_plan().does_not_say("Warning");

    t.patch("storageclass", &class, is_default("stand-in"));
    t.patch("deployment", "coredns", json!({"spec": {"template": {"metadata": {"annotations": merged(&before[1], json!({"settings": null}))}}}}));
    t.kubectl([
        "set",
        "env",
        "daemonset/aws-node",
        "ENABLE_PREFIX_DELEGATION-",
    ]);
    t.patch(
        "serviceaccount",
        "default",
        json!({"imagePullSecrets": null}),
    );
    t.kubectl([
        "delete",
        "configmap/amazon-vpc-cni",
        "service/metrics-server",
        &format!("greetings.{group}/hello"),
    ]);
    t.create(json!({"apiVersion": "v1", "kind": "List", "items": objects[3..]}));
    terraform.save_plan().exits(2);
    let plan = terraform
        .call(["show", "-json", "saved.plan"])
        .run()
        .succeeds();
    let review = t
        .tillerman(["review", "--fail-on", "delete"])
        .stdin(plan.stdout)
        .run();
    review
        .succeeds()
        .says("1 to repair, 7 to patch")
        .says(&format!(
            "patch storageclass/{class} (module.not_the_default_class)"
        ));
    terraform.apply_saved().succeeds();
    assert_eq!(snapshot(), patched);
    assert_eq!(
        t.get(&format!("greetings.{group}"), "hello")["spec"]["text"],
        "Hello, {{ name }}"
    );

    terraform.destroy().succeeds();
    assert_eq!(snapshot(), before);
    assert!(t.list("secrets", "owner=tillerman").is_empty());
    t.kubectl(["delete", "storageclass", &class]);
}

#[test]
fn on_the_current_kubernetes() {
    every_hack_is_applied_repaired_and_destroyed(&Sandbox::new());
}

#[test]
fn on_kubernetes_1_18() {
    every_hack_is_applied_repaired_and_destroyed(&Sandbox::on(Kubernetes::V1_18));
}

#[test]
fn the_guide_quotes_the_example() {
    let read = |path| std::fs::read_to_string(project_path(path)).unwrap();
    let example =
        read("examples/kubectl-hacks/main.tf").replace("../../modules", "./modules/tillerman");
    let guide = read("docs/guides/kubectl-hacks.md");
    for block in example.split("\nmodule ").skip(1) {
        assert!(guide.contains(block), "{block}");
    }
}
