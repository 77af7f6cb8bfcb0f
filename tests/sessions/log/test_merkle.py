import hashlib
from base64 import b64decode

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from sessions.log import signing
from sessions.log.checkpoints import make_checkpoint
from sessions.log.merkle import Frontier, inclusion_proof, leaf_hash, root_from_proof


def defined_root(leaves):
    """Straight from the definition in section 2.1.1 of RFC 9162."""
    if len(leaves) < 2:
        return hashlib.sha256(b"\0" + leaves[0] if leaves else b"").digest()
    split = max(2**power for power in range(10) if 2**power < len(leaves))
    return hashlib.sha256(b"\1" + defined_root(leaves[:split]) + defined_root(leaves[split:])).digest()


def test_roots_and_proofs_agree_with_the_definition_at_every_size():
    leaves, tree, completed = [bytes([n]) for n in range(35)], Frontier(), []
    assert tree.root == defined_root([])
    for size, leaf in enumerate(leaves, 1):
        completed.append(tree.add(leaf_hash(leaf)))
        assert tree.root == defined_root(leaves[:size])
        for index in range(size):
            proof = inclusion_proof(index, size, lambda height, last: completed[last][height])
            assert root_from_proof(leaf_hash(leaves[index]), index, size, proof) == tree.root
            assert root_from_proof(leaf_hash(leaves[index]), index + 1, size, proof) != tree.root


def test_a_checkpoint_verifies_with_nothing_but_ed25519_and_its_specification(project):
    text, signature_line = make_checkpoint(project).note.split("\n\n")
    name, key_id, key = signing.verifier_key(project).split("+", 2)
    dash, signer, signature = signature_line.split()
    assert (dash, signer, b64decode(signature)[:4].hex()) == ("—", name, key_id)
    assert hashlib.sha256(f"{name}\n".encode() + b64decode(key)).hexdigest().startswith(key_id)
    Ed25519PublicKey.from_public_bytes(b64decode(key)[1:]).verify(b64decode(signature)[4:], f"{text}\n".encode())
    seal = f'["watchbill-seal",1,"administration",1,"{bytes(project.streams.get().head).hex()}"]'
    origin, size, root, _ = text.split("\n")
    assert (origin, size, b64decode(root)) == (f"{name}/0", "1", defined_root([seal.encode()]))
