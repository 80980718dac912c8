"""graphqa as a LlamaIndex retriever: `pip install llama-index-core`, and run this file."""

from pathlib import Path

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode

import graphqa


class GraphQARetriever(BaseRetriever):
    def __init__(self, corpus: graphqa.Corpus, top_k: int = 5) -> None:
        super().__init__()
        self._corpus, self._top_k = corpus, top_k

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return [
            NodeWithScore(
                node=TextNode(text=hit.text, metadata={"source": hit.source, "title": hit.title}),
                score=hit.score,
            )
            for hit in self._corpus.search(query_bundle.query_str, self._top_k)
        ]


retriever = GraphQARetriever(graphqa.Corpus(Path(__file__).parent / "notes"), top_k=2)
nodes = retriever.retrieve("Where did the designer of the Kestrel pump grow up?")
for node in nodes:
    print(node.metadata["source"], node.text)
assert len({node.metadata["source"] for node in nodes}) == 2
