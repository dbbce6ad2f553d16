//! Labels, annotations and finalizers: KubeVela's, then ours.

pub const APP_NAME: &str = "app.oam.dev/name";
pub const APP_NAMESPACE: &str = "app.oam.dev/namespace";
pub const APP_UID: &str = "app.oam.dev/uid";
pub const COMPONENT: &str = "app.oam.dev/component";
pub const TRAIT: &str = "trait.oam.dev/type";
pub const CLUSTER: &str = "app.oam.dev/cluster";
pub const PUBLISH_VERSION: &str = "app.oam.dev/publishVersion";
pub const SHARED_BY: &str = "app.oam.dev/shared-by";
pub const KUBEVELA_FINALIZER: &str = "resourcetracker.core.oam.dev/finalizer";
pub const KUBEVELA_MANAGER: &str = "kubevela";

pub const MANAGED: &str = "deckhand.dev/managed";
/// A finalizer cannot be added during a deletion, so this one proves that the tracker was managed before it.
pub const FINALIZER: &str = "deckhand.dev/collect-resources";
pub const RELEASE: &str = "deckhand.dev/release";
pub const COLLECT: &str = "deckhand.dev/collect";
pub const COLLECT_PROTECTED: &str = "deckhand.dev/collect-protected";
pub const IGNORE_PATHS: &str = "deckhand.dev/ignore-paths";
/// On a resource of a tracker without application labels. It names both, so that a copy claims nothing.
pub const MARK: &str = "deckhand.dev/tracker";
